//! Has clang measure the structs of keel.h and atmi.h, for tests/header.rs to hold against Rust's.

fn main() {
    println!("cargo::rerun-if-changed=../include");
    #[cfg(feature = "staged")]
    write_layout_assertions();
}

/// Keeps bindgen's assertions and drops its types, so that they apply to keel-capi's own.
#[cfg(feature = "staged")]
fn write_layout_assertions() {
    let bindings = bindgen::builder()
        .header("../include/keel.h")
        .header("../include/compat/atmi/atmi.h")
        .allowlist_type("(keel|atmi)_.*")
        .formatter(bindgen::Formatter::None)
        .generate()
        .expect("clang reads the headers");
    // bindgen renames a field that is a Rust keyword.
    let source = bindings.to_string().replace("type_)", "r#type)");
    let items = syn::parse_file(&source).expect("bindgen writes Rust").items;
    let assertions: Vec<_> = items
        .iter()
        .filter(|item| matches!(item, syn::Item::Const(constant) if constant.ident == "_"))
        .collect();
    let count = assertions.len();
    let code = quote::quote!(#(#assertions)* const STRUCTS_MEASURED: usize = #count;);
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    std::fs::write(folder.join("layouts.rs"), code.to_string()).expect("OUT_DIR is writable");
}
