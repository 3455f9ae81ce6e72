//! The functions that are a template each: `scalar.txt` and `aggregate.txt`.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::coercion::coerces;
use crate::translator::{Outcome, Translator, list};
use crate::types::Type;
use crate::value::Value;

pub(super) type Catalog = HashMap<&'static str, Vec<Signature>>;

pub(super) static SCALARS: LazyLock<Catalog> = LazyLock::new(|| read(include_str!("scalar.txt")));
pub(super) static AGGREGATES: LazyLock<Catalog> = LazyLock::new(|| read(include_str!("aggregate.txt")));

#[derive(Clone, Default)]
pub(super) struct Signature {
    parameters: Vec<&'static str>,
    result: &'static str,
    duckdb: Option<&'static str>,
    postgres: Option<&'static str>,
}

/// A signature that fits, and the arguments in its types.
pub(super) struct Chosen {
    pub template: &'static str,
    pub arguments: Vec<Value>,
    pub ty: Type,
}

fn read(text: &'static str) -> Catalog {
    let mut entries = Vec::<(&str, Signature)>::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with("--")) {
        if let (Some(spelling), Some((_, signature))) = (line.strip_prefix("  "), entries.last_mut()) {
            signature.duckdb = spelling.strip_prefix("duckdb ").or(signature.duckdb);
            signature.postgres = spelling.strip_prefix("postgres ").or(signature.postgres);
        } else if let Some((names, rest)) = line.split_once('(')
            && let Some((parameters, rest)) = rest.split_once(") ")
        {
            let (result, both) = rest.split_once(" = ").map_or((rest, None), |(result, both)| (result, Some(both)));
            let parameters = parameters.split(", ").filter(|parameter| !parameter.is_empty()).collect();
            entries.push((names, Signature { parameters, result, duckdb: both, postgres: both }));
        }
    }
    let mut catalog = Catalog::new();
    for (names, signature) in entries {
        names.split('|').for_each(|name| catalog.entry(name).or_default().push(signature.clone()));
    }
    catalog
}

/// `T` is `generic`, and `U` whatever its argument is.
fn type_of(name: &str, generic: &Type) -> Type {
    match name.strip_suffix("[]") {
        Some(element) => Type::array(type_of(element, generic)),
        None if name == "T" => generic.clone(),
        None => Type::named(name).unwrap_or(Type::Unknown),
    }
}

impl Translator<'_> {
    /// The first signature that takes the arguments as they are, or else after coercion.
    pub(super) fn choose_signature(
        &mut self,
        name: &str,
        signatures: &[Signature],
        arguments: Vec<Value>,
    ) -> Outcome<Option<Chosen>> {
        let typed = |signature: &Signature| {
            let like_generic = |(parameter, argument): (&&str, &Value)| match (*parameter, &argument.ty) {
                ("T", _) => Some(argument.clone()),
                ("T[]", Type::Array(element)) => Some(Value::new("", Type::clone(element))),
                ("T[]", Type::Unknown) => Some(argument.clone()),
                _ => None,
            };
            let like_generic: Vec<_> = signature.parameters.iter().zip(&arguments).filter_map(like_generic).collect();
            let generic =
                self.supertype(&like_generic, "").ok().filter(|_| signature.parameters.len() == arguments.len())?;
            let generic = if generic == Type::Null { Type::Int } else { generic };
            let types: Vec<_> = signature.parameters.iter().map(|parameter| type_of(parameter, &generic)).collect();
            Some((types, type_of(signature.result, &generic)))
        };
        let is_exact = |value: &Value, ty: &Type| {
            value.ty == *ty || matches!(value.ty, Type::Null | Type::Unknown) || *ty == Type::Unknown
        };
        let fitting = |fits: &dyn Fn(&Value, &Type) -> bool| {
            let mut all = signatures.iter().filter_map(|signature| Some((signature, typed(signature)?)));
            all.find(|(_, (types, _))| arguments.iter().zip(types).all(|(value, ty)| fits(value, ty)))
        };
        // A number becomes a NUMERIC only beside one.
        let has_numeric = arguments.iter().any(|value| value.ty == Type::Numeric);
        let is_near = |value: &Value, ty: &Type| {
            coerces(value, ty) && *ty != if has_numeric { Type::Float } else { Type::Numeric }
        };
        let is_far = |value: &Value, ty: &Type| coerces(value, ty) && (has_numeric || *ty != Type::Numeric);
        let Some((signature, (types, mut ty))) =
            fitting(&is_exact).or_else(|| fitting(&is_near)).or_else(|| fitting(&is_far))
        else {
            return Ok(None);
        };
        let template = self.either(signature.duckdb, signature.postgres);
        let template = template.ok_or_else(|| self.refuse(described(name, &arguments)))?;
        if arguments.iter().any(|it| it.ty == Type::Unknown)
            && signatures.iter().any(|it| it.result != signature.result)
        {
            ty = Type::Unknown;
        }
        let arguments = arguments.into_iter().zip(&types).map(|(value, ty)| self.coerce(value, ty));
        Ok(Some(Chosen { template, arguments: arguments.collect::<Outcome<_>>()?, ty }))
    }

    /// `None` if the function takes no such arguments.
    pub(crate) fn try_call(&mut self, name: &str, arguments: Vec<Value>) -> Outcome<Option<Value>> {
        let signatures = SCALARS.get(name).map_or(&[][..], Vec::as_slice);
        let chosen = self.choose_signature(name, signatures, arguments)?;
        chosen.map(|chosen| self.fill(chosen.template, &chosen.arguments, chosen.ty)).transpose()
    }

    pub(crate) fn call(&mut self, name: &str, arguments: Vec<Value>) -> Outcome<Value> {
        let described = described(name, &arguments);
        self.try_call(name, arguments)?.ok_or_else(|| self.refuse(described))
    }
}

pub(super) fn described(name: &str, arguments: &[Value]) -> String {
    format!("{}({})", name.to_uppercase(), list(arguments, |argument| argument.ty.to_string()))
}
