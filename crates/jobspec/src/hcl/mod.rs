//! HCL, to the tree.
//!
//! A file is HCL2 unless it has a spelling that only HCL1 allows and nothing that only HCL2 does. The two differ in
//! more than grammar: HCL1 takes strings literally, so a shell's `${NAME:-x}` needs no escape there.

mod arithmetic;
mod budget;
mod build;
mod dynamic;
mod evaluate;
mod functions;
mod parse;
pub(crate) mod plain;
mod recovery;
mod shorthand;
mod syntax;
mod types;
mod value;
mod variables;

use crate::document::Options;
use crate::problem::{Problem, Report};
use crate::source::{At, Source, Sources};
use crate::tree::Reading;
use build::Builder;
use evaluate::Evaluator;
#[cfg(test)]
pub(crate) use functions::names as function_names;
use parse::{hcl1, hcl2};
pub(crate) use recovery::syntax_errors;
use syntax::Item;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Hcl1,
    Hcl2,
}

/// Why a file may be HCL1.
#[derive(Clone, Copy)]
enum Doubt {
    Spelling,
    /// Something between `${` and `}` makes no sense to HCL2.
    Interpolation(At),
}

pub(crate) fn read(source: &Source, sources: &mut Sources, options: &Options) -> Result<Reading, Problem> {
    let mut build = |dialect, items: &[Item]| build(dialect, items, source, sources, options);
    if options.hcl1 {
        return Ok(build(Dialect::Hcl1, &hcl1::file(source).map_err(|error| error.problem)?).0);
    }
    let (as_hcl2, doubt) = match hcl2::file(source).map(|items| build(Dialect::Hcl2, &items)) {
        Ok((reading, None)) => return Ok(reading),
        Ok((reading, Some(doubt))) => (Ok(reading), doubt),
        Err(error) if error.in_template => {
            let at = error.problem.at;
            (Err(error), Doubt::Interpolation(at))
        }
        Err(error) => (Err(error), Doubt::Spelling),
    };
    match (hcl1::file(source), as_hcl2) {
        (Ok(items), _) if !items.iter().any(variables::is_declaration) => {
            let (mut reading, _) = build(Dialect::Hcl1, &items);
            reading.warnings.extend(taken_literally(doubt, source));
            Ok(reading)
        }
        // Of two grammars that fail, the one that got further is likelier to be the file's.
        (Err(old), Err(new)) if old.offset > new.offset && !seems_to_declare(source) => Err(old.problem),
        (_, as_hcl2) => as_hcl2.map_err(|error| error.problem),
    }
}

fn seems_to_declare(source: &Source) -> bool {
    source.text.lines().any(|line| variables::DECLARATIONS.iter().any(|word| line.starts_with(word)))
}

/// An escape, a call or a slip in an interpolation must not turn into plain text unnoticed.
fn taken_literally(doubt: Doubt, source: &Source) -> Option<Problem> {
    let text = &source.text;
    let means_more_in_hcl2 = |&(start, _): &(usize, &str)| {
        let after_name = text[start + 2..].trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        text[..start].ends_with('$') || after_name.starts_with('(')
    };
    let at = match doubt {
        Doubt::Interpolation(at) => at,
        Doubt::Spelling => {
            text.match_indices("${").find(means_more_in_hcl2).map(|(start, _)| source.at(start..start + 2))?
        }
    };
    Some(Problem::warning(at, "the file is not valid HCL2 and is read as HCL1, where this is plain text"))
}

fn build(
    dialect: Dialect,
    items: &[Item],
    source: &Source,
    sources: &mut Sources,
    options: &Options,
) -> (Reading, Option<Doubt>) {
    let (errors, warnings) = (Report::default(), Report::default());
    let mut evaluator = Evaluator::new(options.base_dir.as_deref(), &errors, &warnings);
    variables::define(&mut evaluator, items, sources, options);
    let mut builder = Builder::new(dialect, evaluator);
    let job = builder.file(items, source.at(0..0));
    let doubt = builder
        .evaluator
        .shell_syntax
        .map(Doubt::Interpolation)
        .or(builder.has_old_spelling.then_some(Doubt::Spelling));
    (Reading { job, errors: errors.into_list(), warnings: warnings.into_list() }, doubt)
}
