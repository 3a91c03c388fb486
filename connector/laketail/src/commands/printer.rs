//! What the commands that print a table's rows or changes share.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use laketail_changelog::shape::Compared;
use laketail_changelog::{Catalog, ColumnRef, Commit, FullChoice, Plan, Reason, Ref, Step, Table};
use laketail_kafka::config::Format;
use laketail_kafka::events::{Envelope, EventLines, RowLines};
use laketail_pipeline::Result;
use laketail_pipeline::budget::{Budget, Share};
use laketail_pipeline::stream::{Encoder, Next, Resume, Stream};
use laketail_pipeline::telemetry;

use super::output::write_out;
use super::replaced::is_replacement;
use crate::cli::PrintArgs;
use crate::display::{Cell, ChangeLines, Colour, CsvLines, GridLines, Output, Screen, short_time};
use crate::logs;

/// Output is taken part by part, so little need wait.
const WAITING_BYTES: usize = 4 << 20;
/// Work that takes longer shows a progress bar.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Printer {
    pub table: Table,
    pub choice: FullChoice,
    /// The key of the steps that would have none.
    pub replaced_key: Vec<ColumnRef>,
    pub output: Output,
    pub screen: Screen,
    /// Nobody reads the output any more.
    pub is_closed: bool,
    pub changes: u64,
    /// Says who and when in CSV too, and marks gaps in every output.
    pub is_audit: bool,
    compared: Compared,
    read_rewrites: bool,
    share: Share,
    steps: u64,
    csv_header: String,
    /// For headings.
    commits: HashMap<i64, Commit>,
}

/// Opens the table, where the catalog has branches on that of `at`.
pub fn with_table(args: &PrintArgs, at: &Ref, print: impl FnOnce(&mut Printer) -> Result<()>) -> Result<()> {
    let process = args.process.filled()?;
    logs::start(&process);
    let (budget, screen) = (Budget::new(&process.limits, 1)?.enforce(), Screen::of_stdout());
    let output = screen.output(args.output);
    let open = || {
        let read = args.read.filled()?;
        let mut table = read.open(&read.connect(&Catalog::new(budget.manifest_cache))?, &args.table, at.name())?;
        table.use_names_at(at)?;
        let (choice, read_rewrites) = (read.full_choice(&table)?, read.read_rewrites);
        let compared = read.compared(&table)?;
        let share = Share { chunk_bytes: WAITING_BYTES, ..budget.large };
        let (csv_header, commits) = Default::default();
        Ok(Printer {
            table,
            choice,
            replaced_key: Vec::new(),
            output,
            screen,
            is_closed: false,
            changes: 0,
            is_audit: false,
            compared,
            read_rewrites,
            share,
            steps: 0,
            csv_header,
            commits,
        })
    };
    open().and_then(|mut printer| print(&mut printer)).map_err(|error| error.in_table(&args.table))
}

impl Printer {
    pub fn write(&mut self, bytes: impl Into<Vec<u8>>) -> Result<()> {
        let bytes = if self.output == Output::Table { bytes.into() } else { self.screen.guard(bytes.into()) };
        self.is_closed = self.is_closed || !write_out(&bytes)?;
        Ok(())
    }

    /// A line for people only.
    pub fn remark(&mut self, text: &str) -> Result<()> {
        let line = self.screen.paint(Colour::Dim, &Screen::fit(text, self.screen.width)) + "\n";
        if self.output == Output::Table { self.write(line) } else { Ok(()) }
    }

    pub fn rows(&mut self, step: &Step) -> Result<()> {
        self.follow_masks(step)?;
        let plan = self.table.plan_full(step, &self.choice)?;
        let view = plan.view().clone();
        match self.output {
            Output::Json => self.print(step, plan, RowLines(view)),
            Output::Csv => self.print_csv(step, plan, CsvLines { view, step: None }),
            Output::Table => {
                self.share.resources.threads = 1;
                self.print(step, plan, GridLines::new(view, self.screen))
            }
        }
    }

    /// Finds the masked and excluded columns in the schema of `step`, whatever they are called there.
    pub fn follow_masks(&mut self, step: &Step) -> Result<()> {
        Ok(self.table.follow_redaction(&mut self.choice.redaction, step)?)
    }

    /// The choice for one schema, with [`replaced_key`](Self::replaced_key) where it applies.
    pub fn choice_in(&self, schema_id: i32) -> Result<FullChoice> {
        if self.choice.key.is_none() && !self.replaced_key.is_empty() {
            let keyed = FullChoice { key: Some(self.replaced_key.clone()), ..self.choice.clone() };
            let key_of = |choice| self.table.view_full(Some(schema_id), choice).map(|view| view.key());
            // The key's columns may be gone too, or not be among those chosen.
            if key_of(&self.choice)?.is_empty() && key_of(&keyed).is_ok() {
                return Ok(keyed);
            }
        }
        Ok(self.choice.clone())
    }

    /// The plan of a step whose changes are printed.
    pub fn plan(&mut self, step: &Step) -> Result<Plan> {
        self.follow_masks(step)?;
        let mut plan = self.table.plan_full(step, &self.choice_in(step.schema_id)?)?;
        plan.compare(&self.compared)?;
        if self.read_rewrites {
            plan.ignore_change_files();
        }
        Ok(plan)
    }

    /// `heading` replaces the one that names the step's commit.
    pub fn events(&mut self, mut step: Step, heading: Option<String>) -> Result<()> {
        step.only_rewrites &= !self.read_rewrites;
        self.steps += 1;
        let plan = self.plan(&step)?;
        let view = plan.view().clone();
        if self.is_audit && self.output != Output::Table && self.hides_commits(&step)? {
            tracing::warn!("the commits before {} are gone, so only their net change is known", step.to);
        }
        match self.output {
            Output::Json => {
                let envelope = Envelope::new(Format::Json, "laketail", self.table.name(), self.steps, &step, &view);
                self.print(&step, plan, EventLines(envelope))
            }
            Output::Csv => {
                let mut about = vec![("commit", Cell::of(step.to.to_string())), ("step", Cell::of(self.steps))];
                if self.is_audit {
                    let commit = self.commit_of(&step)?;
                    let (time, writer) = (commit.map(Commit::time), commit.and_then(|commit| commit.writer.clone()));
                    about.extend([
                        ("reason", Cell::of(step.reason.name())),
                        ("time", Cell::of(time)),
                        ("writer", Cell::of(writer)),
                    ]);
                }
                self.print_csv(&step, plan, CsvLines { view, step: Some(about) })
            }
            Output::Table => {
                // A gap is shown even if it nets to nothing, since changes may be hidden in it.
                let is_gap = heading.is_none() && self.hides_commits(&step)?;
                let mut heading = heading.map_or_else(|| self.heading(&step), Ok)?;
                if is_gap {
                    self.write(std::mem::take(&mut heading))?;
                }
                self.print(&step, plan, ChangeLines { view, screen: self.screen, heading })
            }
        }
    }

    /// The commit that made the step. A rollback is none.
    fn commit_of(&mut self, step: &Step) -> Result<Option<&Commit>> {
        let id = step.to.commit.filter(|_| step.reason != Reason::Rollback);
        if id.is_some_and(|id| !self.commits.contains_key(&id)) {
            self.commits = self.table.history()?.into_iter().map(|commit| (commit.id, commit)).collect();
        }
        Ok(id.and_then(|id| self.commits.get(&id)))
    }

    fn hides_commits(&mut self, step: &Step) -> Result<bool> {
        Ok(step.reason == Reason::Gap && !is_replacement(step, self.commit_of(step)?))
    }

    fn heading(&mut self, step: &Step) -> Result<String> {
        let commit = self.commit_of(step)?.cloned();
        let commit = commit.as_ref();
        let writer = commit.and_then(|commit| commit.writer.clone());
        let (title, note) = match step.reason {
            Reason::Rollback => (format!("rollback to {}", step.to), None),
            _ if is_replacement(step, commit) => (format!("replaced by {}", step.to), writer),
            Reason::Gap => {
                (format!("gap to {}", step.to), Some("the commits before it are gone; this is their net change".into()))
            }
            _ => (format!("commit {}", step.to), writer),
        };
        let details = commit.map(short_time).into_iter().chain(note).map(|text| (Some(Colour::Dim), text));
        let mut out = String::from(if self.changes > 0 { "\n" } else { "" });
        self.screen.flow((Colour::Bold, ""), [(Some(Colour::Cyan), title)].into_iter().chain(details), &mut out);
        Ok(out)
    }

    /// A schema change starts a new header.
    fn print_csv(&mut self, step: &Step, plan: Plan, lines: CsvLines) -> Result<()> {
        if std::mem::replace(&mut self.csv_header, lines.header()) != self.csv_header {
            self.write(lines.header())?;
        }
        self.print(step, plan, lines)
    }

    fn print(&mut self, step: &Step, plan: Plan, encoder: impl Encoder<Output = Vec<u8>>) -> Result<()> {
        self.drain(step, plan, encoder, Self::write)
    }

    pub fn drain<E: Encoder>(
        &mut self,
        step: &Step,
        plan: Plan,
        encoder: E,
        mut take: impl FnMut(&mut Self, E::Output) -> Result<()>,
    ) -> Result<()> {
        if plan.is_empty() {
            return Ok(());
        }
        let (rows_read, total, began, mut bar) =
            (plan.progress(), plan.stored_rows(), Instant::now(), None::<ProgressBar>);
        let mut stream = Stream::start(plan, Resume::default(), self.share.clone(), Arc::new(encoder));
        while !self.is_closed {
            match stream.next(Instant::now() + PATIENCE / 10)? {
                Next::Part(part) => {
                    self.changes += part.changes;
                    match bar.as_ref().filter(|_| self.screen.is_terminal) {
                        Some(bar) => bar.suspend(|| take(self, part.output))?,
                        None => take(self, part.output)?,
                    }
                }
                Next::Pending | Next::PreludeDone => {}
                Next::Done(outcome) => {
                    drop(bar);
                    telemetry::step_read(self.table.name(), step, outcome);
                    break;
                }
            }
            if began.elapsed() > PATIENCE && std::io::stderr().is_terminal() {
                bar.get_or_insert_with(|| progress_bar(total))
                    .set_position(rows_read.load(Ordering::Relaxed).min(total));
            }
        }
        Ok(())
    }
}

/// It clears itself when dropped.
fn progress_bar(rows: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} rows read, {elapsed}");
    ProgressBar::new(rows).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
