"""A Hive Metastore on loopback, backed by Derby."""

from collections.abc import Iterator
from contextlib import contextmanager

from stack import java, maven, server
from stack.ports import HOST, free_port

# 4.0.1 drops the `get_table` call, which PyIceberg makes.
VERSION = "4.0.0"

_ARCHIVE = f"org.apache.hive:hive-standalone-metastore-server:{VERSION}:tar.gz:bin"
_PACKAGE = "org.apache.hadoop.hive.metastore"
# What the archive expects of a Hadoop installation.
_LIBRARIES = [
    "org.apache.hadoop:hadoop-client-api:3.4.2",
    "org.apache.hadoop:hadoop-client-runtime:3.4.2",
    "org.apache.hadoop:hadoop-hdfs:3.4.2",
    "commons-io:commons-io:2.16.1",
    "commons-collections:commons-collections:3.2.2",
    "commons-logging:commons-logging:1.2",
    "javax.servlet:javax.servlet-api:3.1.0",
    "org.slf4j:slf4j-api:1.7.36",
    "com.lmax:disruptor:3.4.4",
    "org.apache.httpcomponents:httpclient:4.5.14",
    "org.apache.httpcomponents:httpcore:4.4.16",
    "com.google.code.gson:gson:2.10.1",
]


@contextmanager
def start() -> Iterator[str]:
    """The catalog's URI. It has no S3 client, so its tables lie in local folders."""
    [home] = maven.unpacked("hive", _ARCHIVE).iterdir()
    libraries, port = maven.jars("hive-libraries", _LIBRARIES, transitive=False), free_port()
    with server.scratch("hive") as folder:
        settings = {
            "javax.jdo.option.ConnectionURL": f"jdbc:derby:;databaseName={folder}/derby;create=true",
            "metastore.thrift.bind.host": HOST,
            "metastore.warehouse.dir": f"file://{folder}/warehouse",
            "metastore.expression.proxy": f"{_PACKAGE}.DefaultPartitionExpressionProxy",
            "metastore.task.threads.always": f"{_PACKAGE}.events.EventCleanerTask",
        }
        listed = "".join(
            f"<property><name>{key}</name><value>{value}</value></property>"
            for key, value in settings.items()
        )
        (folder / "metastore-site.xml").write_text(f"<configuration>{listed}</configuration>")
        jvm = [*java.command(), "-cp", f"{folder}:{libraries}/*:{home}/lib/*"]
        variables = {"METASTORE_HOME": str(home), "METASTORE_CONF_DIR": str(folder)}
        schema_tool = [f"{_PACKAGE}.tools.schematool.MetastoreSchemaTool", "-dbType", "derby", "-initSchema"]
        server.prepare("Hive", [*jvm, *schema_tool], folder, variables)
        command = [*jvm, f"{_PACKAGE}.HiveMetaStore", "-p", str(port)]
        with server.running("Hive", command, folder, server.listens(port), variables):
            yield f"thrift://{HOST}:{port}"
