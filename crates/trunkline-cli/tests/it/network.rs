//! What the environment says about reaching a server: proxies, and whose certificates to trust.

use std::io::{Read, Write};
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::http::{listen, refusing};
use crate::support::{Home, assert_has};

/// Answers 503 over TLS. Returns its URL and its certificate.
pub(crate) fn refusing_securely() -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![made.cert.der().clone()], key).unwrap());
    let response = b"HTTP/1.1 503 Busy\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
    let url = listen(move |socket| {
        let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
        if stream.read_exact(&mut [0]).is_ok() {
            stream.write_all(response).unwrap();
            let _until_it_hangs_up = stream.read_to_end(&mut Vec::new());
        }
    });
    (url.replace("http:", "https:"), made.cert.pem())
}

#[test]
fn a_certificate_is_trusted_once_ssl_cert_file_holds_it() {
    let (home, (url, certificate)) = (Home::new(), refusing_securely());
    home.write("ours.pem", certificate);
    let list = format!("trunkline list --url {url}");
    assert_has!(home.run(&list).exits(4).stderr, "certificate", "SSL_CERT_FILE");
    assert_has!(
        home.run(&format!("env SSL_CERT_FILE=ours.pem {list}")).exits(4).stderr,
        "HTTP 503"
    );
}

#[test]
fn the_proxy_variables_decide_the_way_to_any_host_but_loopback() {
    let home = Home::new();
    let ((proxy, _), (near, _)) = (refusing("502 Bad Gateway"), refusing("503 Busy"));
    // To the client this is another host, yet no request can leave the machine.
    let far = near.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    for (variables, url, says) in [
        (format!("HTTP_PROXY={proxy}"), &far, "HTTP 502"),
        (format!("all_proxy={proxy}"), &far, "HTTP 502"),
        (format!("HTTP_PROXY={proxy}"), &near, "HTTP 503"),
        (format!("ALL_PROXY={}", proxy.replace("http", "socks5")), &far, "SOCKS"),
    ] {
        let failed = home.run(&format!("env {variables} trunkline list --url {url}")).exits(4);
        assert_has!(failed.stderr, says);
    }
    let exempt = home.run(&format!("env HTTP_PROXY={proxy} NO_PROXY=* trunkline list --url {far}"));
    assert!(!exempt.exits(4).stderr.contains("proxy:"));
}

#[test]
fn a_token_from_the_environment_never_leaves_the_machine_unencrypted_in_silence() {
    let (home, (near, _heads)) = (Home::new(), refusing("503 Busy"));
    // Another host to the client, whose requests the proxy above keeps.
    let far = near.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    let warnings = |command: &str| {
        let line = format!(
            "env HTTP_PROXY={near} TRUNKLINE_TOKEN=s3cret TRUNKLINE_TOKEN_URL={far} trunkline {command}"
        );
        let said = home.run(&line).stderr;
        assert!(!said.contains("s3cret"), "{said}");
        said.matches("warning: TRUNKLINE_TOKEN is sent unencrypted to http://[").count()
    };
    for command in ["list", "doctor", "tap --trace t.jsonl"] {
        assert_eq!(warnings(&format!("{command} --url {far}")), 1, "{command}");
    }
    assert_eq!(warnings(&format!("list --url {far} --token chosen")), 0);
    assert_eq!(warnings(&format!("list --url {far} --header 'Authorization: Basic a'")), 0);
    let local = home.run(&format!(
        "env TRUNKLINE_TOKEN=s3cret TRUNKLINE_TOKEN_URL={near} trunkline list --url {near}"
    ));
    assert!(!local.exits(4).stderr.contains("TRUNKLINE_TOKEN"));
}
