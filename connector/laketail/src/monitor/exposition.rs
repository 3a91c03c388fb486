//! The metrics, as Prometheus reads them.

use std::time::Duration;

use laketail_changelog::net::runtime;
use laketail_pipeline::status::{TableReport, TableState};
use laketail_pipeline::telemetry::TABLE_COUNTERS;
use laketail_pipeline::{Error, Result};
use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

const STEP_SECONDS: [f64; 12] = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0, 3600.0];
/// A histogram's samples pile up until they are scraped or tidied.
const TIDYING: Duration = Duration::from_secs(5);

const WORKER_COUNTERS: [(&str, &str); 5] = [
    ("laketail_rows_read_total", "Rows decoded from files"),
    ("laketail_rows_cancelled_total", "Rows read that were only rewritten, and so made no event"),
    ("laketail_spilled_bytes_total", "Bytes that sorts and wide files wrote to disk"),
    ("laketail_config_reloads_total", "Times that the config file was read again and taken"),
    ("laketail_retries_total", "Failures that were tried again"),
];

/// Holds what is counted as it happens, anywhere in the process.
pub struct Exposition(PrometheusHandle);

impl Exposition {
    pub fn install() -> Result<Self> {
        let builder = PrometheusBuilder::new().set_buckets(&STEP_SECONDS);
        let handle = builder.and_then(PrometheusBuilder::install_recorder).map_err(Error::failed)?;
        for (name, help) in WORKER_COUNTERS {
            describe_counter!(name, help);
            counter!(name).increment(0);
        }
        TABLE_COUNTERS.into_iter().for_each(|(name, help)| describe_counter!(name, help));
        describe_counter!("laketail_events_total", "Committed events");
        describe_histogram!("laketail_step_duration_seconds", "From planning a step to its last commit");
        drop(metrics::histogram!("laketail_step_duration_seconds"));
        set("laketail_workers_with_other_tables", "Workers whose table list differs from this one's", &[], 0.0);
        set("laketail_config_refused", "1 while the config file is refused, and older settings stay", &[], 0.0);
        set("laketail_build_info", "The program's version", &[("version", env!("CARGO_PKG_VERSION"))], 1.0);

        let tidied = handle.clone();
        runtime()?.spawn(async move {
            loop {
                tokio::time::sleep(TIDYING).await;
                tidied.run_upkeep();
            }
        });
        Ok(Self(handle))
    }

    /// Gauges are made anew for each scrape. So lag rises by itself, and a table that has moved leaves none behind.
    pub fn render(&self, tables: &[TableReport], is_ready: bool) -> String {
        let gauges = PrometheusBuilder::new().build_recorder();
        metrics::with_local_recorder(&gauges, || {
            set("laketail_ready", "1 while /readyz passes", &[], is_ready.into());
            tables.iter().for_each(set_table);
        });
        self.0.render() + &gauges.handle().render()
    }
}

fn set_table(TableReport { table, state, lag, loaded }: &TableReport) {
    for each in TableState::ALL {
        let labels = [("table", &**table), ("state", each.name())];
        set("laketail_table_state", "1 for the state that the table is in", &labels, (each == *state).into());
    }
    let (lag, age) = lag.unzip();
    for (name, help, value) in [
        ("laketail_lag_commits", "Steps between the checkpoint and the head", lag.map(|lag| lag.commits as f64)),
        ("laketail_lag_seconds", "The age of the oldest commit that is not in Kafka", lag.map(|lag| lag.seconds)),
        (
            "laketail_expiry_seconds",
            "The time left before cleanup may reach the checkpoint",
            lag.and_then(|lag| lag.expiry_seconds),
        ),
        ("laketail_poll_age_seconds", "The time since the head was last read", age.map(|age| age.as_secs_f64())),
        ("laketail_load_progress_ratio", "How much of a load is done", *loaded),
    ] {
        if let Some(value) = value {
            set(name, help, &[("table", table)], value);
        }
    }
}

fn set(name: &'static str, help: &'static str, labels: &[(&'static str, &str)], value: f64) {
    let labels: Vec<_> = labels.iter().map(|(key, value)| (*key, (*value).to_owned())).collect();
    describe_gauge!(name, help);
    gauge!(name, &labels).set(value);
}
