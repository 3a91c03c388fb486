//! Finds tables by name or by folder, and tells their format.

use std::sync::Arc;

use crate::iceberg::{IcebergTable, ManifestCache, Place, Service, folder, name};
use crate::key_cache::KeyCache;
use crate::partition_zone::PartitionZone;
use crate::pattern::{self, fits_pattern};
use crate::storage::{Storage, StorageHook, StorageWatch};
use crate::unity::Unity;
use crate::unity_uri::names_unity;
use crate::{Error, Properties, Result, Setting, Table, TableName, delta};

const ALLOW_LOCAL_FILES: &str = "laketail.allow-local-files";
const OWN_PROPERTIES: [&str; 2] = [ALLOW_LOCAL_FILES, PartitionZone::PROPERTY];

/// Opens tables. Clones share their connections and their cache.
///
/// Every call blocks, so from async code make it on a thread that may.
#[derive(Clone)]
pub struct Catalog {
    /// With whether it may name files on this machine.
    server: Option<(Server, bool)>,
    storage: Storage,
    cache: Arc<ManifestCache>,
    key_cache: KeyCache,
    partition_zone: Option<PartitionZone>,
}

/// What knows tables by their names.
#[derive(Clone)]
enum Server {
    Iceberg(Service),
    Unity(Arc<Unity>),
}

impl Server {
    fn new(uri: &str, name: Option<&str>, properties: &Properties) -> Result<Self> {
        if names_unity(uri) {
            return Ok(Self::Unity(Arc::new(Unity::new(uri, name, properties)?)));
        }
        Service::new(uri, name, properties).map(Self::Iceberg)
    }

    fn is_near(&self) -> bool {
        match self {
            Self::Iceberg(service) => service.is_near(),
            Self::Unity(unity) => unity.is_near(),
        }
    }

    fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        match self {
            Self::Iceberg(service) => service.tables(namespace),
            Self::Unity(unity) => unity.tables(namespace),
        }
    }

    fn namespaces(&self, parent: Option<&str>) -> Result<Vec<String>> {
        match self {
            Self::Iceberg(service) => service.namespaces(parent),
            Self::Unity(unity) => unity.namespaces(parent),
        }
    }

    /// Those that can hold tables, by their whole names.
    fn all_namespaces(&self) -> Result<Vec<String>> {
        if let Self::Unity(unity) = self {
            return pattern::expand(unity.namespace_pattern(), '.', |parent| unity.namespaces(parent));
        }
        let mut found = Vec::new();
        let mut waiting = self.namespaces(None)?;
        while let Some(namespace) = waiting.pop() {
            waiting.extend(self.namespaces(Some(&namespace))?.iter().map(|child| format!("{namespace}.{child}")));
            found.push(namespace);
        }
        Ok(found)
    }
}

impl Catalog {
    /// Makes a catalog that opens tables by folder, URL or metadata file. Parsed manifests, and the hashes of the keys
    /// that equality deletes match on, are kept up to `cache_bytes` in all.
    pub fn new(cache_bytes: usize) -> Self {
        let cache = Arc::new(ManifestCache::new(cache_bytes));
        Self {
            server: None,
            storage: Storage::new(Properties::default()),
            key_cache: cache.clone().share_with_keys(),
            cache,
            partition_zone: None,
        }
    }

    /// Makes a catalog with the same cache, and with these catalog and storage properties. Given a `uri`, it also opens
    /// tables by their names in that catalog; `name` chooses where a database or Unity Catalog holds several. Nobody is
    /// contacted yet.
    pub fn connect(&self, uri: Option<&str>, name: Option<&str>, properties: &Properties) -> Result<Self> {
        check_own_properties(properties)?;
        let uri = uri.or(properties.get("uri")).or(properties.get("type").filter(|kind| *kind == "glue"));
        let server = uri.map(|uri| {
            let server = Server::new(uri, name, properties)?;
            let may_be_local = server.is_near() || properties.flag(ALLOW_LOCAL_FILES) == Some(true);
            Ok((server, may_be_local))
        });
        let storage = self.storage.with_properties(properties.clone());
        let partition_zone = PartitionZone::from_properties(properties)?;
        Ok(Self { server: server.transpose()?, storage, partition_zone, ..self.clone() })
    }

    /// For tests: the same catalog, whose tables call `hook` before each call to their storage.
    #[doc(hidden)]
    pub fn with_storage_hook(&self, hook: StorageHook) -> Self {
        Self { storage: self.storage.with_hook(hook), ..self.clone() }
    }

    /// The same catalog, whose tables show `watch` their calls to storage.
    #[doc(hidden)]
    pub fn with_storage_watch(&self, watch: StorageWatch) -> Self {
        Self { storage: self.storage.with_watch(watch), ..self.clone() }
    }

    /// Opens a table by its folder, URL or metadata file, or as `NAMESPACE.TABLE` if a catalog is connected. A folder
    /// with both a Delta log and Iceberg metadata is read as Delta.
    pub fn open(&self, table: &str) -> Result<Table> {
        self.open_on(table, None)
    }

    /// Opens a table as it is on one of the catalog's own branches, where it has them as Nessie does. Elsewhere
    /// `branch` has no effect: a table's own branches are named by a [`Ref`](crate::Ref).
    pub fn open_on(&self, table: &str, branch: Option<&str>) -> Result<Table> {
        let Some(server) = self.server_for(table) else {
            let (name, place) = self.find_path(table)?;
            // Where a folder holds both, as with UniForm, the Iceberg metadata is a copy that lags.
            if let Place::Folder(path) = &place
                && let Some(table) = delta::open(&name, &self.storage, path, self.partition_zone)?
            {
                return Ok(table);
            }
            return self.open_iceberg(name, place, self.storage.clone(), branch);
        };
        let name = parse_name(table)?;
        let is_confined = matches!(self.server, Some((_, false)));
        let storage = if is_confined { self.storage.remote_only() } else { self.storage.clone() };
        match server {
            Server::Iceberg(service) => {
                self.open_iceberg(name.clone(), Place::Named(service.clone(), name), storage, branch)
            }
            Server::Unity(unity) => unity.open(name, storage, self.partition_zone),
        }
    }

    fn open_iceberg(&self, name: TableName, place: Place, storage: Storage, branch: Option<&str>) -> Result<Table> {
        Ok(Table::new(name, IcebergTable::open(place, storage, branch, self.cache.clone(), self.key_cache.clone())?))
    }

    /// Returns the name that [`open`](Self::open) would give the table, without reading it.
    pub fn name_of(&self, table: &str) -> Result<TableName> {
        match self.server_for(table) {
            Some(_) => parse_name(table),
            None => Ok(self.find_path(table)?.0),
        }
    }

    /// What names the same table whatever the current folder is.
    #[doc(hidden)]
    pub fn absolute(&self, table: &str) -> Result<String> {
        let path = if self.server_for(table).is_some() { None } else { self.storage.canonical(table)? };
        Ok(path.unwrap_or_else(|| table.into()))
    }

    /// Returns what to pass to [`open`](Self::open) for each table of a namespace, or of a folder of tables. A dot in
    /// the name of a catalog's table is written `\.`.
    pub fn list(&self, namespace: &str) -> Result<Vec<String>> {
        match self.server_for(namespace) {
            Some(server) => Ok(server.tables(namespace)?.iter().map(|table| name::write(namespace, table)).collect()),
            None => self.tables_among(self.names_in(namespace)?.iter().map(|name| format!("{namespace}/{name}"))),
        }
    }

    /// The same for each table that fits a pattern, in order. A `*` stands for any text within a table's name, one
    /// level of a namespace, or one folder's name.
    #[doc(hidden)]
    pub fn list_matching(&self, pattern: &str) -> Result<Vec<String>> {
        let mut tables = match self.server_for(pattern) {
            Some(server) => names_matching(server, pattern)?,
            None => self.folders_matching(pattern)?,
        };
        tables.sort_unstable();
        Ok(tables)
    }

    /// Every table of the catalog, in all its namespaces. `None` if there is no catalog.
    #[doc(hidden)]
    pub fn list_all(&self) -> Result<Option<Vec<String>>> {
        let Some((server, _)) = &self.server else { return Ok(None) };
        let mut tables = Vec::new();
        for namespace in server.all_namespaces()? {
            tables.extend(server.tables(&namespace)?.iter().map(|table| name::write(&namespace, table)));
        }
        tables.sort_unstable();
        Ok(Some(tables))
    }

    fn folders_matching(&self, pattern: &str) -> Result<Vec<String>> {
        if !pattern.contains('/') {
            let message =
                format!("{pattern:?} is no path. Write ./FOLDER/*, or give a catalog if it names tables in one");
            return Err(Error::usage(message).about(Setting::Catalog));
        }
        let start = pattern.split('*').next().and_then(|start| start.rsplit_once('/')).map(|(start, _)| start);
        let children = |parent: Option<&str>| {
            let folder = parent.map_or(".", |parent| if parent.is_empty() { "/" } else { parent });
            match self.names_in(folder) {
                // What a `*` has found may be a file, or lack the folders that follow.
                Err(error) if error.is_missing() && parent != start => Ok(Vec::new()),
                outcome => outcome,
            }
        };
        self.tables_among(pattern::expand(pattern, '/', children)?)
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let missing = || Error::missing(format!("there is no folder {folder}. Check the path"));
        let mut names = self.storage.list(folder)?.ok_or_else(missing)?;
        // A `//` in a key shows as a folder with no name.
        names.retain(|name| !name.is_empty());
        Ok(names)
    }

    fn tables_among(&self, folders: impl IntoIterator<Item = String>) -> Result<Vec<String>> {
        let mut tables = Vec::new();
        for table in folders {
            if self.storage.list(&table)?.iter().flatten().any(|name| name == "metadata" || name == "_delta_log") {
                tables.push(table);
            }
        }
        Ok(tables)
    }

    /// A name in a catalog may hold a slash, but it does not begin as a path does.
    fn server_for(&self, name: &str) -> Option<&Server> {
        let is_path = name.contains("://") || ["/", "./", "../", "file:"].iter().any(|start| name.starts_with(start));
        self.server.as_ref().map(|(server, _)| server).filter(|_| !is_path)
    }

    fn find_path(&self, table: &str) -> Result<(TableName, Place)> {
        let Some(path) = self.storage.canonical(table)? else {
            return Err(Error::missing(format!(
                "there is no folder or file {table}. Check the path, or give a catalog if this is a name in one"
            ))
            .about(Setting::Catalog));
        };
        if !folder::is_metadata_file(&path) {
            return Ok((folder::name_of(&path), Place::Folder(path)));
        }
        let name = folder::name_of(folder::of_metadata(&path).unwrap_or(folder::parent(&path)));
        Ok((name, Place::File(path)))
    }
}

fn parse_name(text: &str) -> Result<TableName> {
    name::parse(text)
        .ok_or_else(|| Error::usage(format!("{text:?} is not a table's name. Write NAMESPACE.TABLE, or ./PATH")))
}

fn names_matching(server: &Server, pattern: &str) -> Result<Vec<String>> {
    let wanted = parse_name(pattern)?;
    let mut names = Vec::new();
    for namespace in pattern::expand(&wanted.db, '.', |parent| server.namespaces(parent))? {
        let tables = server.tables(&namespace)?;
        let fitting = tables.iter().filter(|table| fits_pattern(&wanted.table, table));
        names.extend(fitting.map(|table| name::write(&namespace, table)));
    }
    Ok(names)
}

/// Other properties are for catalogs and stores, which each have their own.
fn check_own_properties(properties: &Properties) -> Result<()> {
    let is_unknown = |key: &&str| key.to_ascii_lowercase().starts_with("laketail.") && !OWN_PROPERTIES.contains(key);
    let Some(key) = properties.iter().map(|(key, _)| key).find(is_unknown) else { return Ok(()) };
    let valid = OWN_PROPERTIES.join(" and ");
    Err(Error::usage(format!("there is no property {key:?}. laketail's own are {valid}")).about(Setting::Property))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_one_folder() {
        let lake = tempfile::tempdir().unwrap();
        for folder in ["a/orders/metadata", "a/old/orders/metadata", "b/orders/_delta_log", "b/plain", "c"] {
            std::fs::create_dir_all(lake.path().join(folder)).unwrap();
        }
        std::fs::write(lake.path().join("notes"), "").unwrap();
        let root = lake.path().to_str().unwrap();
        let list = |pattern: &str| Catalog::new(0).list_matching(&format!("{root}/{pattern}"));
        for pattern in ["*/orders", "*/*"] {
            assert_eq!(list(pattern).unwrap(), [format!("{root}/a/orders"), format!("{root}/b/orders")]);
        }
        assert_eq!(list("*/old/*").unwrap(), [format!("{root}/a/old/orders")]);
        assert!(list("absent/*/orders").unwrap_err().is_missing());
    }
}
