//! Each sender's proof, checked on the raw bytes and in constant time.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretSlice};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::Request;
use crate::config::{Route, Verify};
use crate::domain::{Digest, Time};

const WINDOW_SECONDS: u64 = 300;
pub const STANDARD_ID: &str = "webhook-id";
const STANDARD_TIME: &str = "webhook-timestamp";

fn mac(key: &SecretSlice<u8>, prefix: &str, body: &[u8]) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key.expose_secret());
    let signed = mac.map(|mac| mac.chain_update(prefix).chain_update(body).finalize());
    signed.map(|signed| signed.into_bytes().to_vec()).unwrap_or_default()
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    hex::decode(text).ok()
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

/// The error may be shown to the sender.
pub fn verify(route: &Route, request: &Request, now: Time) -> Result<(), String> {
    let header =
        |name: &str| request.header(name).ok_or_else(|| format!("the header {name} is missing"));
    let proof = header(&route.header)?;
    let recent =
        |sent: Option<&str>| match sent.and_then(|sent| Some((sent, sent.parse::<i64>().ok()?))) {
            Some((sent, seconds)) if seconds.abs_diff(now.timestamp()) <= WINDOW_SECONDS => {
                Ok(sent.to_owned())
            }
            _ => Err("the timestamp is missing, or more than five minutes off".to_owned()),
        };
    let listed =
        |tag: &'static str| proof.split(',').filter_map(move |it| it.trim().strip_prefix(tag));
    let (prefix, offered): (String, Vec<_>) = match route.verify {
        Verify::Github => (String::new(), listed("sha256=").filter_map(from_hex).collect()),
        Verify::Stripe => {
            (recent(listed("t=").next())? + ".", listed("v1=").filter_map(from_hex).collect())
        }
        Verify::Standard => {
            let prefix =
                format!("{}.{}.", header(STANDARD_ID)?, recent(request.header(STANDARD_TIME))?);
            (
                prefix,
                proof.split(' ').filter_map(|it| from_base64(it.strip_prefix("v1,")?)).collect(),
            )
        }
        // Senders differ in their label and their encoding.
        Verify::Hmac => {
            let pieces = proof.split([',', ' ', '=']);
            (
                String::new(),
                pieces.flat_map(|it| [from_hex(it), from_base64(it)]).flatten().collect(),
            )
        }
        Verify::Gitlab | Verify::Header => return same_secret(route, proof),
        Verify::Bearer => {
            let token =
                proof.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            return same_secret(route, token.map_or("", |(_, token)| token.trim()));
        }
    };
    let is_signed_with = |key| {
        let expected = mac(key, &prefix, &request.body);
        !expected.is_empty() && offered.iter().any(|it| it.ct_eq(&expected).into())
    };
    route.keys.iter().any(is_signed_with).then_some(()).ok_or("the signature does not match".into())
}

/// Compares hashes, so that timing does not even tell the length.
fn same_secret(route: &Route, offered: &str) -> Result<(), String> {
    let offered = Digest::of_bytes(offered.as_bytes());
    let is_it =
        |key: &SecretSlice<u8>| Digest::of_bytes(key.expose_secret()).0.ct_eq(&offered.0).into();
    route.keys.iter().any(is_it).then_some(()).ok_or("the secret does not match".into())
}

/// With a signature from each key, so that a receiver can rotate.
pub fn standard_headers(
    keys: &[SecretSlice<u8>],
    id: &str,
    body: &[u8],
    now: Time,
) -> [(&'static str, String); 3] {
    let prefix = format!("{id}.{}.", now.timestamp());
    let signed = keys.iter().map(|key| format!("v1,{}", STANDARD.encode(mac(key, &prefix, body))));
    [
        (STANDARD_ID, id.to_owned()),
        (STANDARD_TIME, now.timestamp().to_string()),
        ("webhook-signature", signed.collect::<Vec<_>>().join(" ")),
    ]
}

/// Which of a sample's id and event the route would not read from a header, if any.
pub fn unsendable(route: &Route, id: Option<&str>, event: Option<&str>) -> Option<&'static str> {
    let sources = super::payload::Sources::of(route);
    let id = id.filter(|_| sources.id_field.is_some()).map(|_| "id");
    id.or(event.filter(|_| sources.event_header.is_none()).map(|_| "event"))
}

/// A delivery as the route's sender would make it.
pub fn sign(route: &Route, id: &str, event: Option<&str>, body: Vec<u8>, now: Time) -> Request {
    let mut request = Request { body, ..Request::default() };
    let sources = super::payload::Sources::of(route);
    let named =
        [sources.id_headers.first().copied().zip(Some(id)), sources.event_header.zip(event)];
    request
        .headers
        .extend(named.into_iter().flatten().map(|(name, value)| (name.into(), value.into())));
    let Some(key) = route.keys.first() else {
        return request;
    };
    let signed = |prefix: &str| hex::encode(mac(key, prefix, &request.body));
    let secret = String::from_utf8_lossy(key.expose_secret());
    let proof = match route.verify {
        Verify::Github | Verify::Hmac => format!("sha256={}", signed("")),
        Verify::Stripe => {
            format!("t={0},v1={1}", now.timestamp(), signed(&format!("{}.", now.timestamp())))
        }
        Verify::Gitlab | Verify::Header => secret.into_owned(),
        Verify::Bearer => format!("Bearer {secret}"),
        Verify::Standard => {
            let headers = standard_headers(&route.keys, id, &request.body, now);
            request.headers.extend(headers.map(|(name, value)| (name.to_owned(), value)));
            return request;
        }
    };
    request.headers.insert(route.header.clone(), proof);
    request
}
