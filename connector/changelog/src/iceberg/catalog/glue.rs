//! AWS Glue, through its own API.

use aws_runtime::retries::classifiers::THROTTLING_ERRORS;
use http::Method;
use serde_json::{Value, json};

use super::directory::Directory;
use crate::net::aws::{Signer, domain};
use crate::net::{Http, Properties, Reply, request, variable, with_refusal_retried};
use crate::{Error, Result, Setting, TableName};

pub(super) struct Glue {
    http: Http,
    signer: Signer,
    endpoint: String,
    catalog_id: Option<String>,
}

impl Glue {
    pub fn new(properties: &Properties) -> Result<Self> {
        let http = Http::from_properties(properties, None)?;
        let signer = Signer::new(properties, "glue", "glue", &http)?;
        let given = properties.get("glue.endpoint").map(String::from);
        let given = given.or_else(|| variable("AWS_ENDPOINT_URL_GLUE")).or_else(|| variable("AWS_ENDPOINT_URL"));
        let endpoint = given.unwrap_or_else(|| endpoint_in(&signer.region));
        let endpoint = url::Url::parse(&endpoint)
            .map_err(|_| Error::usage("the property glue.endpoint is not a URL").about(Setting::Property))?
            .into();
        Ok(Self { http, signer, endpoint, catalog_id: properties.get("glue.id").map(String::from) })
    }

    /// `None` if there is no such database or table.
    fn call(&self, action: &str, mut body: Value) -> Result<Option<Value>> {
        if let Some(id) = &self.catalog_id {
            body["CatalogId"] = id.as_str().into();
        }
        let (target, body) = (format!("AWSGlue.{action}"), body.to_string());
        let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", &target)];
        let build = || self.signer.sign(request(Method::POST, &self.endpoint, &headers, body.as_bytes())?);
        let reply = self.http.send_while("Glue", build, may_pass).map_err(with_refusal_retried)?;
        let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        // The message is left out, since that of a wrong signature repeats the session token.
        match kind_of(&answer) {
            _ if reply.status.is_success() && answer.is_object() => Ok(Some(answer)),
            "EntityNotFoundException" => Ok(None),
            "InvalidInputException" => Err(Error::usage("Glue says that the name is not valid. Write DATABASE.TABLE")),
            kind if may_pass(&reply) => Err(Error::unavailable(format!(
                "cannot reach Glue: it keeps answering {action} with {} {kind}. Try again later, or poll less often",
                reply.status
            ))),
            kind => Err(Error::unavailable(format!(
                "Glue answered {action} with {} {kind}. Check the region, the credentials, and that they allow glue:{action}",
                reply.status
            ))),
        }
    }

    /// The names in the `list` of all pages.
    fn names(&self, action: &str, mut query: Value, list: &str, keep: fn(&Value) -> bool) -> Result<Vec<String>> {
        let mut names = Vec::new();
        loop {
            let Some(page) = self.call(action, query.clone())? else {
                return match query.get("NextToken") {
                    None => Ok(Vec::new()),
                    Some(_) => Err(Error::unavailable(format!(
                        "Glue answered \"not found\" in the middle of listing with {action}. Try again"
                    ))),
                };
            };
            let entries = page[list].as_array().into_iter().flatten().filter(|entry| keep(entry));
            names.extend(entries.filter_map(|entry| entry["Name"].as_str().map(String::from)));
            match page["NextToken"].as_str().filter(|token| !token.is_empty() && query["NextToken"] != *token) {
                Some(token) => query["NextToken"] = token.into(),
                None => return Ok(names),
            }
        }
    }
}

fn endpoint_in(region: &str) -> String {
    format!("https://glue.{region}.{}", domain(region))
}

/// The name of the error in an answer.
fn kind_of(answer: &Value) -> &str {
    answer["__type"].as_str().and_then(|kind| kind.rsplit('#').next()).unwrap_or_default()
}

/// Glue answers a throttle or a timeout with 400.
fn may_pass(reply: &Reply) -> bool {
    if reply.status.as_u16() != 400 {
        return reply.may_pass();
    }
    let answer = serde_json::from_slice(&reply.body).unwrap_or_default();
    THROTTLING_ERRORS.contains(&kind_of(&answer)) || kind_of(&answer) == "OperationTimeoutException"
}

fn location_of(table: &Value) -> Option<&str> {
    let is_iceberg = table["Parameters"]["table_type"].as_str()?.eq_ignore_ascii_case("iceberg");
    table["Parameters"]["metadata_location"].as_str().filter(|_| is_iceberg)
}

impl Directory for Glue {
    fn is_near(&self) -> bool {
        false
    }

    fn metadata_location(&self, table: &TableName) -> Result<Option<String>> {
        let answer = self.call("GetTable", json!({"DatabaseName": table.db, "Name": table.table}))?;
        Ok(answer.and_then(|answer| location_of(&answer["Table"]).map(String::from)))
    }

    fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let query = json!({"DatabaseName": namespace});
        self.names("GetTables", query, "TableList", |table| location_of(table).is_some())
    }

    fn namespaces(&self) -> Result<Vec<String>> {
        self.names("GetDatabases", json!({}), "DatabaseList", |_| true)
    }
}

#[cfg(test)]
mod tests {
    /// As botocore's endpoint rules give them.
    #[test]
    fn a_region_has_the_endpoint_of_its_partition() {
        assert_eq!(super::endpoint_in("eu-west-3"), "https://glue.eu-west-3.amazonaws.com");
        assert_eq!(super::endpoint_in("us-gov-west-1"), "https://glue.us-gov-west-1.amazonaws.com");
        assert_eq!(super::endpoint_in("cn-north-1"), "https://glue.cn-north-1.amazonaws.com.cn");
    }
}
