//! Lends laketail's HTTP client to the AWS SDK, so that both trust the same authorities and follow no redirect.

use std::time::Duration;

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use http_body_util::{BodyExt, Limited};
use object_store::client::HttpService;

use crate::net::Http;

const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) fn client(http: Http) -> SharedHttpClient {
    http_client_fn(move |settings, _| {
        let timeout = settings.read_timeout().map(|read| read + settings.connect_timeout().unwrap_or_default());
        SharedHttpConnector::new(Connector { http: http.clone(), timeout })
    })
}

#[derive(Clone, Debug)]
struct Connector {
    http: Http,
    /// The SDK gives up on a metadata address sooner than on a service.
    timeout: Option<Duration>,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let Self { http, timeout } = self.clone();
        HttpConnectorFuture::new(async move {
            let reply = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), exchange(http, request)).await;
            reply.map_err(|error| ConnectorError::timeout(error.into()))?.map_err(ConnectorError::io)
        })
    }
}

async fn exchange(http: Http, request: HttpRequest) -> Result<HttpResponse, BoxError> {
    let request = request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec().into());
    let (head, body) = http.call(request).await?.into_parts();
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes();
    Ok(http::Response::from_parts(head, SdkBody::from(body)).try_into()?)
}
