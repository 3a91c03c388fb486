//! Requests to S3 that a catalog signs, so that laketail holds no keys.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::RANGE;
use http::{HeaderMap, Method, Uri};
use lru::LruCache;
use object_store::client::HttpRequest;
use parking_lot::Mutex;

use crate::{Error, Result};

/// As long as Iceberg's Java keeps one.
const REUSE_FOR: Duration = Duration::from_secs(30);
const KEPT_SIGNATURES: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// What a signature covers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub region: String,
    pub method: Method,
    pub uri: Uri,
}

#[derive(Clone)]
pub(crate) struct Signature {
    pub uri: Uri,
    pub headers: HeaderMap,
    /// The signer lets it serve further requests for the same target.
    pub is_reusable: bool,
}

pub(crate) trait RequestSigner: Send + Sync {
    /// It may block.
    fn sign(&self, target: &Target, headers: &HeaderMap) -> Result<Signature>;
}

/// For one table's requests to one bucket.
pub(super) struct RemoteSigning {
    signer: Arc<dyn RequestSigner>,
    region: String,
    recent: Mutex<LruCache<Target, (Instant, Signature)>>,
}

impl RemoteSigning {
    pub fn new(signer: Arc<dyn RequestSigner>, region: &str) -> Self {
        Self { signer, region: region.into(), recent: Mutex::new(LruCache::new(KEPT_SIGNATURES)) }
    }

    pub async fn sign(&self, request: &mut HttpRequest, other_region: Option<&str>) -> Result<()> {
        let region = other_region.unwrap_or(&self.region).into();
        let target = Target { region, method: request.method().clone(), uri: request.uri().clone() };
        let known = self.recent.lock().get(&target).filter(|(asked, _)| asked.elapsed() < REUSE_FOR).cloned();
        let signature = match known {
            Some((_, signature)) => signature,
            None => self.ask(target, request.headers().clone()).await?,
        };
        *request.uri_mut() = signature.uri;
        request.headers_mut().extend(signature.headers);
        Ok(())
    }

    async fn ask(&self, target: Target, mut headers: HeaderMap) -> Result<Signature> {
        // S3 takes a range that is not signed, so one signature serves all parts of a file.
        headers.remove(RANGE);
        let asked = Instant::now();
        let signer = self.signer.clone();
        let wanted = target.clone();
        let signing = tokio::task::spawn_blocking(move || signer.sign(&wanted, &headers)).await;
        let signature = signing.map_err(|error| Error::unavailable(format!("cannot sign a request: {error}")))??;
        if signature.is_reusable {
            self.recent.lock().put(target, (asked, signature.clone()));
        }
        Ok(signature)
    }
}

impl fmt::Debug for RemoteSigning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("remote signing")
    }
}
