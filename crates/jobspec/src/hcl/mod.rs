//! HCL, to the tree.
//!
//! A file is HCL2 unless it has a spelling that only HCL1 allows and nothing that only HCL2 does. The two differ in
//! more than grammar: HCL1 takes strings literally, so a shell's `${NAME:-x}` needs no escape there.

mod budget;
mod build;
mod dynamic;
mod evaluate;
mod functions;
mod parse;
mod shorthand;
mod syntax;
mod types;
mod value;
mod variables;

use crate::document::Options;
use crate::problem::{Problem, Report};
use crate::source::{Source, Sources};
use crate::tree::Reading;
use build::Builder;
use evaluate::Evaluator;
use parse::{SyntaxError, hcl1, hcl2};
use syntax::Item;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Hcl1,
    Hcl2,
}

pub(crate) fn read(source: &Source, sources: &mut Sources, options: &Options) -> Result<Reading, Problem> {
    let mut build = |dialect, items: &[Item]| build(dialect, items, source, sources, options);
    if options.hcl1 {
        return Ok(build(Dialect::Hcl1, &hcl1::file(source).map_err(|error| error.problem)?).0);
    }
    let as_hcl1 = || hcl1::file(source).map(|items| (!items.iter().any(variables::is_declaration)).then_some(items));
    match hcl2::file(source) {
        Ok(items) => {
            let (reading, has_old_spelling) = build(Dialect::Hcl2, &items);
            Ok(match has_old_spelling.then(as_hcl1) {
                Some(Ok(Some(items))) => build(Dialect::Hcl1, &items).0,
                _ => reading,
            })
        }
        Err(error) => match as_hcl1() {
            Ok(Some(items)) => {
                let (mut reading, _) = build(Dialect::Hcl1, &items);
                reading.warnings.extend(taken_literally(&error));
                Ok(reading)
            }
            Err(old) if old.offset > error.offset && !declares_variables(source) => Err(old.problem),
            _ => Err(error.problem),
        },
    }
}

/// For a file that neither grammar accepts.
fn declares_variables(source: &Source) -> bool {
    source.text.lines().any(|line| line.starts_with("variable") || line.starts_with("locals"))
}

/// What HCL2 stumbled on may be a slip in an interpolation, and must not turn into plain text unnoticed.
fn taken_literally(error: &SyntaxError) -> Option<Problem> {
    let message = "this is not an HCL2 interpolation, so the file is read as HCL1, where all strings are plain text";
    error.in_template.then(|| Problem::warning(error.problem.at, message))
}

/// Also says whether some spelling was refused that HCL1 allows.
fn build(
    dialect: Dialect,
    items: &[Item],
    source: &Source,
    sources: &mut Sources,
    options: &Options,
) -> (Reading, bool) {
    let (errors, warnings) = (Report::default(), Report::default());
    let mut evaluator = Evaluator::new(options.base_dir.as_deref(), &errors, &warnings);
    variables::define(&mut evaluator, items, sources, options);
    let mut builder = Builder::new(dialect, evaluator);
    let job = builder.file(items, source.at(0..0));
    let has_old_spelling = builder.has_old_spelling;
    (Reading { job, errors: errors.into_list(), warnings: warnings.into_list() }, has_old_spelling)
}
