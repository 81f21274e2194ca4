//! The listening socket and its options.

use std::io;
use std::time::Duration;

use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

/// The pause after a failure to accept, such as having no descriptors left.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// Connections that may wait to be accepted. The system may allow fewer.
pub(super) const BACKLOG: i32 = 4096;
/// Time for a handshake that has begun to reach the backlog.
const HANDSHAKE_GRACE: Duration = Duration::from_millis(25);

/// The stream is taken off this runtime, so that the thread that serves it also waits for it.
pub(super) async fn accept(listener: &TcpListener) -> std::net::TcpStream {
    loop {
        match listener.accept().await.and_then(|(stream, _)| TcpStream::into_std(stream)) {
            Ok(stream) => return configure(stream),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!("can't accept a connection: {error}");
                sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// Stops listening, and returns the backlog, which closing would have reset.
pub(super) async fn close(listener: TcpListener) -> Vec<std::net::TcpStream> {
    if ignore_new_handshakes(&listener) {
        sleep(HANDSHAKE_GRACE).await;
    }
    let Ok(listener) = listener.into_std() else { return Vec::new() };
    let waiting = (0..BACKLOG).map_while(|_| listener.accept().ok());
    waiting.filter_map(|(it, _)| it.set_nonblocking(true).ok().map(|()| configure(it))).collect()
}

/// Errors are ignored, since these calls fail only on a connection that is already dead.
fn configure(stream: std::net::TcpStream) -> std::net::TcpStream {
    let _ = stream.set_nodelay(true);
    // Otherwise the kernel would buffer megabytes for each slow reader, outside our limits.
    #[cfg(target_os = "linux")]
    let _ = SockRef::from(&stream).set_tcp_notsent_lowat(128 << 10);
    stream
}

/// Drops each SYN, so that nothing joins the backlog between the last accept and the close. The
/// client retransmits and is refused, before it has sent a request.
#[cfg(target_os = "linux")]
fn ignore_new_handshakes(listener: &TcpListener) -> bool {
    use socket2::SockFilter;
    const LOAD_BYTE: u16 = 0x30;
    const JUMP_IF_SET: u16 = 0x45;
    const KEEP_BYTES: u16 = 0x06;
    const TCP_FLAGS: u32 = 13;
    const SYN: u32 = 0x02;
    let program = [
        SockFilter::new(LOAD_BYTE, 0, 0, TCP_FLAGS),
        SockFilter::new(JUMP_IF_SET, 0, 1, SYN),
        SockFilter::new(KEEP_BYTES, 0, 0, 0),
        SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX),
    ];
    SockRef::from(listener).attach_filter(&program).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn ignore_new_handshakes(_: &TcpListener) -> bool {
    false
}
