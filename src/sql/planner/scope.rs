//! The columns that a name can refer to.

use datafusion_sql::sqlparser::ast::Ident;
use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, refuse, suggest};
use super::relation::Relation;
use super::{is_named, same_name};
use crate::sql::expression::Typed;

#[derive(Default)]
pub struct Scope(Vec<Binding>);

pub struct Binding {
    /// The table's name or alias.
    qualifier: Option<String>,
    pub name: String,
    pub value: Typed,
    /// Reached only with its qualifier.
    hidden: bool,
}

impl Scope {
    /// The columns of `relation`, with the first at position `first`.
    pub fn of(relation: &Relation, qualifier: Option<&str>, first: usize) -> Self {
        let mut scope = Self::default();
        for (position, column) in relation.columns.iter().enumerate() {
            scope.add(qualifier, &column.name, column.at(first + position).value);
        }
        scope
    }

    pub fn followed_by(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Gives the column with this name, which from now on needs its qualifier.
    pub fn hide(&mut self, name: &Ident) -> Result<Typed> {
        let (value, _) = self.resolve(std::slice::from_ref(name))?;
        self.0.iter_mut().for_each(|binding| binding.hidden |= is_named(name, &binding.name));
        Ok(value)
    }

    /// Forgets the watermarks that the joins which made `relation` did not keep.
    pub fn follow(&mut self, relation: &Relation) {
        for Binding { value, .. } in &mut self.0 {
            if value.columns().any(|column| relation.columns[column].value.is_timeless()) {
                *value = value.clone().timeless();
            }
        }
    }

    pub fn add(&mut self, qualifier: Option<&str>, name: &str, value: Typed) {
        let qualifier = qualifier.map(str::to_owned);
        self.0.push(Binding { qualifier, name: name.to_owned(), value, hidden: false });
    }

    pub fn add_hidden(&mut self, qualifier: &str, name: &str, value: Typed) {
        let qualifier = Some(qualifier.to_owned());
        self.0.push(Binding { qualifier, name: name.to_owned(), value, hidden: true });
    }

    /// What `*` or `qualifier.*` stands for.
    pub fn columns(&self, qualifier: Option<&Ident>) -> impl Iterator<Item = &Binding> {
        self.0.iter().filter(move |binding| match (qualifier, &binding.qualifier) {
            (None, _) => !binding.hidden,
            (Some(wanted), own) => own.as_ref().is_some_and(|own| is_named(wanted, own)),
        })
    }

    /// The column that `path` starts with, if any, and the names of fields that follow it.
    pub fn find<'a>(&self, path: &'a [Ident]) -> Result<Option<(Typed, &'a [Ident])>> {
        let qualified = path.get(1).map(|name| (Some(&path[0]), name, &path[2..]));
        let plain = path.split_first().map(|(name, fields)| (None, name, fields));
        for (qualifier, name, fields) in qualified.into_iter().chain(plain) {
            let mut matches = self.columns(qualifier).filter(|b| is_named(name, &b.name));
            let Some(first) = matches.next() else { continue };
            if matches.any(|other| other.value != first.value) {
                let problem = format!("several columns are named {name}");
                let advice = "put its table's name in front, or tell them apart with AS";
                return refuse(name.span, problem, advice);
            }
            return Ok(Some((first.value.clone(), fields)));
        }
        Ok(None)
    }

    pub fn resolve<'a>(&self, path: &'a [Ident]) -> Result<(Typed, &'a [Ident])> {
        if let Some(found) = self.find(path)? {
            return Ok(found);
        }
        let names: Vec<_> = path.iter().map(|name| name.value.as_str()).collect();
        let known: Vec<_> = self.columns(None).map(|binding| binding.name.as_str()).collect();
        let is_table = path.len() > 1 && self.columns(path.first()).next().is_some();
        let advice = match names[0] {
            head if same_name(head, "window") => {
                "it comes from GROUP BY window(t, '10 minutes')".into()
            }
            head if same_name(head, "session_window") => {
                "it comes from GROUP BY session_window(t, '5 minutes')".into()
            }
            head if same_name(head, "_metadata") => {
                "declare a computed column in the table: file AS _metadata.file_name".into()
            }
            head if path.len() > 1 && !is_table => format!("nothing in FROM is called {head}"),
            _ => suggest(names[names.len() - 1], &known, "columns"),
        };
        refuse(path_span(path), format!("there is no column {}", names.join(".")), advice)
    }
}

pub fn path_span(path: &[Ident]) -> Span {
    Span::union_iter(path.iter().map(|name| name.span))
}
