//! Writes the parts of the tests that follow from the headers and from the manual.

#[cfg(feature = "staged")]
#[allow(dead_code)]
#[path = "src/interface.rs"]
mod interface;

#[cfg(feature = "staged")]
#[path = "src/manual/pages.rs"]
mod pages;

fn main() {
    println!("cargo::rerun-if-changed=../include");
    #[cfg(feature = "staged")]
    {
        let interface = interface::Interface::read("../include".as_ref());
        write("layouts.rs", interface.layout_assertions.concat());
        write("interface.inc", describe_for_cpp(&interface));
        write("pages.rs", pages_as_modules());
    }
}

#[cfg(feature = "staged")]
fn write(name: &str, text: String) {
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    std::fs::write(folder.join(name), text).expect("OUT_DIR is writable");
}

/// A module for each page of the manual, with the page as its documentation.
#[cfg(feature = "staged")]
fn pages_as_modules() -> String {
    // Watching the folder finds new pages.
    println!("cargo::rerun-if-changed=../docs");
    let root = std::fs::canonicalize("..").expect("the repository exists");
    let module = |page: std::path::PathBuf| {
        let name = page.file_stem().expect("a page has a name").to_string_lossy();
        let name = name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
        format!("#[doc = include_str!({page:?})] mod page_{name} {{}}\n")
    };
    pages::pages(&root).into_iter().map(module).collect()
}

/// The tables that programs/misuse/interface.hpp declares.
#[cfg(feature = "staged")]
fn describe_for_cpp(interface: &interface::Interface) -> String {
    let member =
        |interface::Member { name, kind }: &_, at| format!("{{{name:?}, {kind:?}, {at}}},");
    let mut text = String::from("const std::map<std::string, std::string> aliases = {\n");
    for (name, kind) in &interface.aliases {
        text += &format!("{{{name:?}, {kind:?}}},\n");
    }
    text += "};\nconst std::map<std::string, Struct> structs = {\n";
    for (name, interface::Struct { size, fields }) in &interface.structs {
        let fields: String = fields.iter().map(|(field, offset)| member(field, *offset)).collect();
        text += &format!("{{{name:?}, {{{size}, {{{fields}}}}}}},\n");
    }
    text += "};\nconst std::map<std::string, Function> functions = {\n";
    for (name, interface::Function { parameters, result }) in &interface.functions {
        let parameters: String = parameters.iter().map(|parameter| member(parameter, 0)).collect();
        text += &format!("{{{name:?}, {{call<{name}>, {result:?}, {{{parameters}}}}}}},\n");
    }
    text + "};\n"
}
