//! The list of a `select`.

use sqlparser::ast::{
    self, AccessExpr, ExcludeSelectItem, Ident, ObjectName, SelectItem,
    SelectItemQualifiedWildcardKind, Spanned, WildcardAdditionalOptions,
};

use super::compiler::Compiler;
use crate::projection::Column;
use crate::syntax::Mistake;

/// What a column without `AS` is called.
fn own_name(tree: &ast::Expr) -> String {
    let last = match tree {
        ast::Expr::Identifier(name) => Some(name),
        ast::Expr::CompoundIdentifier(path) => path.last(),
        ast::Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last() {
            Some(AccessExpr::Dot(ast::Expr::Identifier(name))) => Some(name),
            _ => None,
        },
        _ => None,
    };
    last.map_or_else(|| tree.to_string(), |name| name.value.clone())
}

fn parts(name: &ObjectName) -> Vec<&Ident> {
    name.0.iter().filter_map(|part| part.as_ident()).collect()
}

impl Compiler<'_> {
    pub(crate) fn columns(&mut self, items: &[SelectItem]) -> Result<(), Mistake> {
        for item in items {
            let refuse = |message: String| Err(Mistake::at(item.span().start, message));
            let (tree, name) = match item {
                SelectItem::UnnamedExpr(tree) => (tree, own_name(tree)),
                SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone()),
                SelectItem::Wildcard(options) => {
                    (0..self.setting.sides.len().max(1))
                        .try_for_each(|side| self.all_of(side, options))?;
                    continue;
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) if parts(name).len() == 1 => {
                    let input = parts(name)[0];
                    self.all_of(
                        self.side_named(&input.value).ok_or_else(|| self.no_such_input(input))?,
                        options,
                    )?;
                    continue;
                }
                _ => return refuse("expected a column, *, or an input's name and .*".into()),
            };
            // The parser takes these for fields, and what follows for their new names.
            if let ast::Expr::Identifier(Ident { value, quote_style: None, .. }) = tree
                && ["select", "distinct"].iter().any(|word| value.eq_ignore_ascii_case(word))
            {
                return refuse(format!("list only the columns, without {value}"));
            }
            if self.projection.columns.iter().any(|column| column.name() == Some(&name)) {
                return refuse(format!("there are two columns {name:?}; rename one with AS"));
            }
            let expr = self.expr(tree)?;
            self.projection.columns.push(Column::named(name, expr));
        }
        Ok(())
    }

    fn all_of(&mut self, side: usize, options: &WildcardAdditionalOptions) -> Result<(), Mistake> {
        if self.grouping().is_some() {
            let message = "a group has no *; list its key's fields and its aggregates";
            return Err(Mistake::at(options.wildcard_token.0.span.start, message));
        }
        let names = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let mut excluded = Vec::new();
        for name in names {
            match parts(name)[..] {
                [field] => excluded.push(field.value.clone()),
                [input, field] => {
                    let own =
                        self.side_named(&input.value).ok_or_else(|| self.no_such_input(input))?;
                    excluded.extend((own == side).then(|| field.value.clone()));
                }
                _ => {
                    return Err(Mistake::at(
                        name.span().start,
                        "only an outermost field can be excluded",
                    ));
                }
            }
        }
        if self.setting.sides.len() == 1 {
            self.fields.extend(excluded.clone());
        }
        self.projection.columns.push(Column::All { side, excluded });
        Ok(())
    }
}
