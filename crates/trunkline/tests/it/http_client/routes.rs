//! Connecting to a server: redirects, TLS and proxies.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::TcpStream;
use trunkline::http::Address;
use trunkline::{Client, Outcome};

use super::mock::{Mock, Received, discovery, text};
use super::{call, detail};

/// A mock with a new certificate for this name, its address, and the certificate.
async fn secure(name: &str) -> (Mock, Address, Vec<u8>) {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key);
    let mock = Mock::start_with(Some(Arc::new(config.unwrap()).into())).await;
    let address = Address::new(&format!("https://{}/mcp", mock.address)).unwrap();
    (mock, address, made.cert.pem().into())
}

/// Accepts a `CONNECT`, and joins its connection to `server`.
async fn tunnel(mut connect: Received, server: &Mock) {
    connect.head(200, &[]).await;
    let mut far = TcpStream::connect(server.address).await.unwrap();
    let mut near = connect.into_socket();
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
}

#[tokio::test]
async fn a_redirect_within_the_origin_repeats_the_whole_request() {
    let mut mock = Mock::start().await;
    let address = Address::new(&mock.url()).unwrap().bearer("token").unwrap();
    let client = mock.modern(Client::builder(address)).await;
    let (output, ()) = tokio::join!(client.call("work", ()), async {
        let first = mock.expect_line("POST /mcp").await;
        let body = first.body.clone();
        first.respond(307, &[("location", &format!("{}/", mock.url()))], "").await;
        mock.expect_line("POST /mcp/").await.respond(308, &[("location", "v2")], "Moved").await;
        let last = mock.expect_line("POST /mcp/v2").await;
        assert_eq!((&last.body, last.header("authorization")), (&body, Some("Bearer token")));
        last.result(text("done")).await;
    });
    assert_eq!(output.unwrap().text(), "done");
}

#[tokio::test]
async fn any_other_redirect_is_reported_and_not_followed() {
    let (mut mock, other) = (Mock::start().await, Mock::start().await);
    let client = mock.modern(mock.builder()).await;
    let secure = mock.url().replace("http", "https");
    for (status, location) in
        [(307, other.url()), (308, secure), (301, mock.url()), (303, mock.url())]
    {
        let moved = call(&client, &mut mock, async |it| {
            it.respond(status, &[("location", &location)], "").await
        });
        let error = moved.await.unwrap_err();
        assert_eq!((error.outcome(), error.http_status()), (Outcome::Http, Some(status)));
        assert!(detail(&error, "help").contains(&location));
    }
    assert!(other.is_quiet());

    let (output, ()) = tokio::join!(client.call("work", ()), async {
        for _ in 0..6 {
            mock.next().await.respond(307, &[("location", "/mcp")], "").await;
        }
    });
    assert!(output.unwrap_err().message().contains("limit of 5"));
}

#[tokio::test]
async fn tls_needs_a_trusted_certificate_for_the_right_name() {
    let (mut mock, address, certificate) = secure("127.0.0.1").await;
    let untrusted = Client::builder(address.clone()).connect().await.unwrap_err();
    assert_eq!(untrusted.outcome(), Outcome::Transport);
    assert!(detail(&untrusted, "help").contains("SSL_CERT_FILE"));

    let client = mock.modern(Client::builder(address.trust(&certificate).unwrap())).await;
    let output =
        call(&client, &mut mock, async |request| request.events().await.result(text("done")).await);
    assert_eq!(output.await.unwrap().text(), "done");

    let (impostor, address, certificate) = secure("other.test").await;
    let misnamed =
        Client::builder(address.trust(&certificate).unwrap()).connect().await.unwrap_err();
    assert!(misnamed.message().contains("not valid for name"), "{misnamed:?}");
    assert!(impostor.is_quiet());
}

#[tokio::test]
async fn a_proxy_is_given_the_whole_url_and_its_own_credential() {
    let (mut proxy, server) = (Mock::start().await, Mock::start().await);
    let address =
        Address::new(&server.url()).unwrap().proxy(&format!("http://ada:pass@{}", proxy.address));
    let (client, ()) = tokio::join!(Client::builder(address.unwrap()).connect(), async {
        let request = proxy.expect_line(&format!("POST {}", server.url())).await;
        assert_eq!(request.header("proxy-authorization"), Some("Basic YWRhOnBhc3M="));
        request.result(discovery()).await;
    });
    let error = call(&client.unwrap(), &mut proxy, async |request| request.status(502).await)
        .await
        .unwrap_err();
    assert_eq!(detail(&error, "proxy"), format!("http://{}/", proxy.address));
    assert!(server.is_quiet());
}

#[tokio::test]
async fn tls_passes_a_proxy_in_a_tunnel_and_each_end_sees_only_its_own_credential() {
    let mut proxy = Mock::start().await;
    let (mut server, address, certificate) = secure("127.0.0.1").await;
    let address = address.proxy(&format!("http://ada:pass@{}", proxy.address)).unwrap();
    let builder = Client::builder(address.trust(&certificate).unwrap().bearer("token").unwrap());

    let (refused, ()) =
        tokio::join!(builder.clone().connect(), async { proxy.next().await.status(407).await });
    assert_eq!(refused.unwrap_err().outcome(), Outcome::Transport);

    let (client, ()) = tokio::join!(builder.connect(), async {
        let connect = proxy.expect_line(&format!("CONNECT {}", server.address)).await;
        assert_eq!(
            (connect.header("proxy-authorization"), connect.header("authorization")),
            (Some("Basic YWRhOnBhc3M="), None)
        );
        tunnel(connect, &server).await;
        let request = server.expect_line("POST /mcp").await;
        assert_eq!(
            (request.header("proxy-authorization"), request.header("authorization")),
            (None, Some("Bearer token"))
        );
        request.result(discovery()).await;
    });
    client.unwrap();
}

#[cfg(feature = "auth")]
#[tokio::test]
async fn a_remote_server_can_t_send_a_login_to_loopback() {
    let (mut proxy, near) = (Mock::start().await, Mock::start().await);
    let (mut server, _, certificate) = secure("mcp.invalid").await;
    let address = Address::new("https://mcp.invalid/mcp").unwrap().trust(&certificate).unwrap();
    let address = address.proxy(&format!("http://{}", proxy.address)).unwrap();
    let oauth = trunkline::auth::OAuth::new();
    let (login, ()) = tokio::join!(oauth.login(&address), async {
        tunnel(proxy.expect_line("CONNECT mcp.invalid:443").await, &server).await;
        let challenge = format!("Bearer resource_metadata=\"{}\"", near.url());
        server.next().await.respond(401, &[("www-authenticate", &challenge)], "").await;
    });
    assert!(login.unwrap_err().message().contains("a loopback or private address"));
    assert!(near.is_quiet() && proxy.is_quiet());
}
