//! What the C headers declare, as clang reads them.

use std::collections::BTreeMap;
use std::path::Path;

use quote::ToTokens;
use syn::{Expr, FnArg, ForeignItem, GenericArgument, Item, PathArguments, ReturnType, Stmt, Type};

/// Everything in keel.h and atmi_runtime.h. Types are spelled as in Rust, such as `*const u8`.
#[derive(Default)]
pub struct Interface {
    /// Macros and enumerators, with their values.
    pub constants: BTreeMap<String, String>,
    /// Typedefs, with the types that they stand for.
    pub aliases: BTreeMap<String, String>,
    /// Exported variables, with their types.
    pub variables: BTreeMap<String, String>,
    /// The structs that are not opaque.
    pub structs: BTreeMap<String, Struct>,
    /// The functions.
    pub functions: BTreeMap<String, Function>,
    /// Rust code that compiles only where types of the same names have the same layouts.
    pub layout_assertions: Vec<String>,
}

/// A struct's layout.
pub struct Struct {
    /// In bytes.
    pub size: usize,
    /// Each with its offset.
    pub fields: Vec<(Member, usize)>,
}

/// A function's signature.
pub struct Function {
    /// In order.
    pub parameters: Vec<Member>,
    /// The type that it returns.
    pub result: String,
}

/// A field or a parameter.
pub struct Member {
    /// As in C.
    pub name: String,
    /// Its type.
    pub kind: String,
}

impl Interface {
    /// Reads the headers in an include folder.
    pub fn read(include: &Path) -> Self {
        let headers = ["keel.h", "compat/atmi/atmi_runtime.h"];
        let bindings = bindgen::builder()
            .headers(headers.map(|header| include.join(header).display().to_string()))
            .allowlist_item("(keel|KEEL|atmi|ATMI)_.*")
            .prepend_enum_name(false)
            .generate_comments(false)
            .formatter(bindgen::Formatter::None)
            .generate()
            .expect("clang reads the headers");
        let items = syn::parse_file(&bindings.to_string()).expect("bindgen writes Rust").items;

        let (mut interface, mut measures) = (Self::default(), BTreeMap::new());
        // A struct's measures follow it.
        for item in items.iter().rev() {
            match item {
                Item::Const(assertions) if assertions.ident == "_" => {
                    measures = measures_in(&assertions.expr);
                    // bindgen renames a field that is a Rust keyword.
                    interface.layout_assertions.push(text(item).replace("type_)", "r#type)"));
                }
                Item::Const(constant) => {
                    let value = text(&constant.expr).replace(' ', "");
                    interface.constants.insert(text(&constant.ident), value);
                }
                Item::Type(alias) => {
                    interface.aliases.insert(text(&alias.ident), spell(&alias.ty));
                }
                Item::Struct(item) => interface.add_struct(item, &measures),
                Item::ForeignMod(block) => {
                    block.items.iter().for_each(|it| interface.add_symbol(it))
                }
                other => panic!("the headers hold a new kind of declaration: {}", text(other)),
            }
        }
        interface
    }

    /// Whether callers say how large their version of this struct is, in it or right after it.
    pub fn may_grow(&self, name: &str) -> bool {
        let is_sized_output =
            |pair: &[Member]| pair[0].kind == format!("*mut {name}") && pair[1].name == "size";
        self.structs[name].fields[0].0.name == "size"
            || self.functions.values().any(|it| it.parameters.windows(2).any(is_sized_output))
    }

    fn add_struct(&mut self, item: &syn::ItemStruct, measures: &BTreeMap<String, usize>) {
        let name = text(&item.ident);
        let Some(&size) = measures.get(&format!("Size of {name}")) else { return };
        let fields = item.fields.iter().map(|field| {
            let offset = measures[&format!("Offset of field: {name}::{}", text(&field.ident))];
            (Member::new(&field.ident, &field.ty), offset)
        });
        self.structs.insert(name.clone(), Struct { size, fields: fields.collect() });
    }

    fn add_symbol(&mut self, item: &ForeignItem) {
        if let ForeignItem::Static(variable) = item {
            self.variables.insert(text(&variable.ident), spell(&variable.ty));
        } else if let ForeignItem::Fn(syn::ForeignItemFn { sig, .. }) = item {
            let parameters = sig.inputs.iter().map(|input| match input {
                FnArg::Typed(parameter) => Member::new(&parameter.pat, &parameter.ty),
                FnArg::Receiver(_) => unreachable!("C has no methods"),
            });
            let function =
                Function { parameters: parameters.collect(), result: result(&sig.output) };
            self.functions.insert(text(&sig.ident), function);
        }
    }
}

impl Member {
    fn new(name: &impl ToTokens, kind: &Type) -> Self {
        Self { name: text(name).trim_end_matches('_').into(), kind: spell(kind) }
    }
}

/// bindgen asserts a layout by statements like `["Size of x"][size_of::<x>() - 8usize]`.
fn measures_in(assertions: &Expr) -> BTreeMap<String, usize> {
    let measure = |statement: &Stmt| {
        let Stmt::Expr(Expr::Index(assertion), _) = statement else { return None };
        let Expr::Binary(difference) = &*assertion.index else { return None };
        let bytes = text(&difference.right).strip_suffix("usize")?.parse().ok()?;
        Some((text(&assertion.expr).trim_matches(['[', '"', ']']).to_owned(), bytes))
    };
    let Expr::Block(body) = assertions else { panic!("bindgen's assertions are no block") };
    body.block.stmts.iter().map(|it| measure(it).expect("bindgen asserts a number")).collect()
}

fn spell(kind: &Type) -> String {
    match kind {
        Type::Ptr(to) if to.mutability.is_some() => format!("*mut {}", spell(&to.elem)),
        Type::Ptr(to) => format!("*const {}", spell(&to.elem)),
        Type::Array(of) => format!("[{}; {}]", spell(&of.elem), text(&of.len).replace("usize", "")),
        Type::BareFn(function) => {
            let inputs: Vec<_> = function.inputs.iter().map(|input| spell(&input.ty)).collect();
            format!("*fn({}) -> {}", inputs.join(", "), result(&function.output))
        }
        Type::Path(path) => {
            let last = path.path.segments.last().expect("a path has a segment");
            match &last.arguments {
                // A function pointer comes in an Option.
                PathArguments::AngleBracketed(generic) => match &generic.args[0] {
                    GenericArgument::Type(inner) => spell(inner),
                    other => text(other),
                },
                _ => text(&last.ident),
            }
        }
        other => text(other),
    }
}

fn result(output: &ReturnType) -> String {
    match output {
        ReturnType::Default => "()".into(),
        ReturnType::Type(_, kind) => spell(kind),
    }
}

fn text(code: &impl ToTokens) -> String {
    code.to_token_stream().to_string()
}
