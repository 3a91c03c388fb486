//! Hive Metastore, read-only, over plain Thrift.

use std::collections::HashMap;
use std::io::{BufReader, BufWriter};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use parking_lot::Mutex;
use thrift::TConfiguration;
use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TOutputProtocol};
use thrift::protocol::{TFieldIdentifier, TListIdentifier, TMessageIdentifier, TMessageType, TType};

use super::directory::Directory;
use super::formats::Formats;
use crate::net::{Properties, is_loopback};
use crate::{Error, Result, Setting, TableName};

const TIMEOUT: Duration = Duration::from_secs(15);
const MOST_IDLE: usize = 4;
/// The `ClientCapability` without which Hive refuses to describe its insert-only tables.
const INSERT_ONLY_TABLES: i32 = 2;
/// Field ids in `hive_metastore.thrift`.
const SUCCESS: i16 = 0;
const REQUEST_CAPABILITIES: i16 = 3;
const RESULT_TABLE: i16 = 1;
const TABLE_PARAMETERS: i16 = 9;
const NO_SUCH_OBJECT: i16 = 2;

type Input = TBinaryInputProtocol<BufReader<TcpStream>>;
type Output = TBinaryOutputProtocol<BufWriter<TcpStream>>;

pub(super) struct Hive {
    /// Tried in turn.
    addresses: Vec<String>,
    /// A call takes one for itself, so that no table waits for another's.
    idle: Mutex<Vec<(Input, Output)>>,
    formats: Formats,
}

impl Hive {
    pub fn new(uri: &str, properties: &Properties) -> Result<Self> {
        if properties.flag("hive.kerberos-authentication") == Some(true) {
            return Err(Error::usage("Kerberos is not supported. Use a metastore that takes plain connections"));
        }
        let address = |uri: &str| {
            let url = url::Url::parse(uri.trim()).ok()?;
            Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(9083)))
        };
        let addresses = uri.split(',').map(address).collect::<Option<_>>();
        let addresses = addresses
            .ok_or_else(|| Error::usage("write the catalog's URI as thrift://HOST:PORT").about(Setting::Catalog))?;
        Ok(Self { addresses, idle: Mutex::default(), formats: Formats::default() })
    }

    fn connect(&self) -> thrift::Result<(Input, Output)> {
        let mut sockets = self.addresses.iter().filter_map(|address| address.to_socket_addrs().ok()).flatten();
        let stream = sockets
            .find_map(|socket| TcpStream::connect_timeout(&socket, TIMEOUT / 3).ok())
            .ok_or("it takes no connection")?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        let limits =
            TConfiguration::builder().max_string_size(Some(16 << 20)).max_container_size(Some(1 << 20)).build()?;
        let input = TBinaryInputProtocol::with_config(BufReader::new(stream.try_clone()?), true, limits);
        Ok((input, TBinaryOutputProtocol::new(BufWriter::new(stream), true)))
    }

    /// `None` if there is no such object. After any failure all idle connections are dropped too, since the
    /// server may have restarted.
    fn call<T>(
        &self,
        method: &str,
        arguments: impl FnOnce(&mut Output) -> thrift::Result<()>,
        mut success: impl FnMut(&mut Input) -> thrift::Result<T>,
    ) -> Result<Option<T>> {
        let kept = self.idle.lock().pop();
        let exchange = || {
            let (mut input, mut output) = kept.map_or_else(|| self.connect(), Ok)?;
            output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
            arguments(&mut output)?;
            output.write_field_stop()?;
            output.flush()?;
            if input.read_message_begin()?.message_type == TMessageType::Exception {
                return Err(thrift::Error::read_application_error_from_in_protocol(&mut input)?.message.into());
            }
            let mut answer = None;
            fields(&mut input, |input, id| match id {
                SUCCESS => success(input).map(|found| answer.replace(found).is_none()),
                NO_SUCH_OBJECT => Ok(false),
                _ => Err(field(input, 1, Input::read_string)?.unwrap_or_default().into()),
            })?;
            let mut idle = self.idle.lock();
            if idle.len() < MOST_IDLE {
                idle.push((input, output));
            }
            Ok(answer)
        };
        exchange().map_err(|error: thrift::Error| {
            self.idle.lock().clear();
            let cause = match &error {
                thrift::Error::Transport(inner) => inner.message.clone(),
                thrift::Error::Protocol(inner) => inner.message.clone(),
                thrift::Error::Application(inner) => inner.message.clone(),
                other => other.to_string(),
            };
            let at = self.addresses.join(", ");
            Error::unavailable(format!(
                "cannot use the Hive Metastore at {at}: {cause}. Check its URI, and that it is up"
            ))
            .about(Setting::Catalog)
            .caused_by(error)
        })
    }
}

/// Goes through a struct. `read` says whether it read a field, and the others are skipped.
fn fields(input: &mut Input, mut read: impl FnMut(&mut Input, i16) -> thrift::Result<bool>) -> thrift::Result<()> {
    loop {
        let field = input.read_field_begin()?;
        if field.field_type == TType::Stop {
            return Ok(());
        }
        if !read(input, field.id.unwrap_or(-1))? {
            input.skip(field.field_type)?;
        }
    }
}

/// Reads one field of a struct.
fn field<T>(
    input: &mut Input,
    wanted: i16,
    mut read: impl FnMut(&mut Input) -> thrift::Result<T>,
) -> thrift::Result<Option<T>> {
    let mut found = None;
    fields(
        input,
        |input, id| if id == wanted { read(input).map(|value| found = Some(value)).map(|()| true) } else { Ok(false) },
    )?;
    Ok(found)
}

fn read_names(input: &mut Input) -> thrift::Result<Vec<String>> {
    (0..input.read_list_begin()?.size).map(|_| input.read_string()).collect()
}

fn write_text(output: &mut Output, id: i16, text: &str) -> thrift::Result<()> {
    output.write_field_begin(&TFieldIdentifier::new("", TType::String, id))?;
    output.write_string(text)
}

fn write_capabilities(output: &mut Output) -> thrift::Result<()> {
    output.write_field_begin(&TFieldIdentifier::new("", TType::Struct, REQUEST_CAPABILITIES))?;
    output.write_field_begin(&TFieldIdentifier::new("", TType::List, 1))?;
    output.write_list_begin(&TListIdentifier::new(TType::I32, 1))?;
    output.write_i32(INSERT_ONLY_TABLES)?;
    output.write_field_stop()
}

impl Directory for Hive {
    fn is_near(&self) -> bool {
        self.addresses.iter().all(|address| address.rsplit_once(':').is_some_and(|(host, _)| is_loopback(host)))
    }

    /// By `get_table_req`, which Hive has from 2.3 on. Hive 4.0.1 dropped `get_table`.
    fn metadata_location(&self, table: &TableName) -> Result<Option<String>> {
        let request = |output: &mut Output| {
            output.write_field_begin(&TFieldIdentifier::new("", TType::Struct, 1))?;
            write_text(output, 1, &table.db)?;
            write_text(output, 2, &table.table)?;
            write_capabilities(output)?;
            output.write_field_stop()
        };
        let parameters = |input: &mut Input| -> thrift::Result<HashMap<String, String>> {
            (0..input.read_map_begin()?.size).map(|_| Ok((input.read_string()?, input.read_string()?))).collect()
        };
        let found = self.call("get_table_req", request, |input| {
            field(input, RESULT_TABLE, |input| field(input, TABLE_PARAMETERS, parameters))
        })?;
        let mut parameters = found.flatten().flatten().unwrap_or_default();
        let is_iceberg = parameters.get("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"));
        Ok(parameters.remove("metadata_location").filter(|_| is_iceberg))
    }

    fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let listed = self.call("get_all_tables", |output| write_text(output, 1, namespace), read_names)?;
        let is_iceberg = |name: &TableName| Ok(self.metadata_location(name)?.is_some());
        self.formats.keep_iceberg(namespace, listed.unwrap_or_default(), is_iceberg)
    }

    fn namespaces(&self) -> Result<Vec<String>> {
        Ok(self.call("get_all_databases", |_| Ok(()), read_names)?.unwrap_or_default())
    }
}
