//! The HTTP under an object store's client. It notes how the store answered, which `object_store`'s errors tell only
//! in their text.

use std::cell::RefCell;
use std::sync::Arc;

use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use super::bucket_region::BucketRegion;
use super::double_slash;
use super::signer::Signer;
use crate::net::Http;

const MAX_REFUSAL_BYTES: usize = 1 << 20;
/// Azure and MinIO give the code in a header too, since the answer to a HEAD has no body.
const CODE_HEADERS: [&str; 2] = ["x-ms-error-code", "x-minio-error-code"];

#[derive(Clone)]
pub(super) struct Answer {
    pub status: StatusCode,
    /// The store's own code for a refusal, such as `NoSuchBucket`.
    pub code: Option<String>,
}

tokio::task_local! {
    static LAST_ANSWER: RefCell<Option<Answer>>;
}

/// A call to a store that failed, with the answer to its last request if one came.
pub(super) struct Failure {
    pub error: object_store::Error,
    pub answer: Option<Answer>,
}

impl Failure {
    pub fn status(&self) -> Option<StatusCode> {
        self.answer.as_ref().map(|answer| answer.status)
    }

    pub fn code(&self) -> Option<&str> {
        self.answer.as_ref()?.code.as_deref()
    }
}

/// Runs one call to a store.
pub(super) async fn observe<T>(call: impl Future<Output = object_store::Result<T>>) -> Result<T, Failure> {
    let observed = async { call.await.map_err(|error| Failure { error, answer: last_answer() }) };
    LAST_ANSWER.scope(RefCell::new(None), observed).await
}

/// The answer to the last request of the call that is being [observed](observe).
pub(super) fn last_answer() -> Option<Answer> {
    LAST_ANSWER.try_with(|last| last.borrow().clone()).ok().flatten()
}

fn note(answer: Option<Answer>) {
    LAST_ANSWER.try_with(|last| last.replace(answer)).ok();
}

#[derive(Clone, Debug)]
pub(super) struct Transport {
    pub http: Http,
    pub signer: Signer,
    /// For an S3 bucket that may be in another region than the settings say.
    pub region: Option<Arc<BucketRegion>>,
}

impl Transport {
    /// Sends a request once more if S3 answers that the bucket is in another region.
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Some(region) = &self.region else { return self.send_to(None, request).await };
        let known = region.discovered();
        let response = self.send_to(known.as_deref(), request.clone()).await?;
        let Some(named) = region.other_than(known.as_deref(), &response) else { return Ok(response) };
        let response = self.send_to(Some(&named), request).await?;
        region.remember(named);
        Ok(response)
    }

    async fn send_to(&self, other_region: Option<&str>, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_restored = double_slash::restore(&mut request).map_err(unsendable)?;
        if let (Some(region), Some(other)) = (&self.region, other_region) {
            *request.uri_mut() = region.address_in(other, request.uri()).map_err(unsendable)?;
        }
        let is_changed = is_restored || other_region.is_some();
        self.signer.sign(&mut request, is_changed, other_region).await.map_err(unsendable)?;
        self.http.call(request).await
    }
}

fn unsendable(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        note(None);
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let is_listing = query.any(|pair| matches!(pair, "list-type=2" | "comp=list"));

        let (head, mut body) = self.send(request).await?.into_parts();
        let mut code = None;
        if head.status.is_client_error() {
            let whole = Limited::new(body, MAX_REFUSAL_BYTES).collect().await;
            let whole = whole.map_err(|error| HttpError::new(HttpErrorKind::Interrupted, std::io::Error::other(error)));
            let bytes = whole?.to_bytes();
            let in_header = CODE_HEADERS.iter().find_map(|name| head.headers.get(*name)?.to_str().ok());
            code = in_header.or_else(|| code_in(str::from_utf8(&bytes).ok()?)).map(String::from);
            body = bytes.into();
        } else if is_listing && head.status.is_success() {
            // A body that breaks off is an interruption, which the client tries again.
            let whole = body.collect().await.map_err(|error| HttpError::new(HttpErrorKind::Interrupted, error))?;
            body = double_slash::with_placeholders(whole.to_bytes()).into();
        }
        note(Some(Answer { status: head.status, code }));
        Ok(HttpResponse::from_parts(head, body))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// The `Code` element of the XML in which all three clouds explain a refusal.
pub(super) fn code_in(xml: &str) -> Option<&str> {
    let (_, rest) = xml.split_once("<Code>")?;
    Some(rest.split_once('<')?.0)
}
