//! The routes, and clients that misbehave.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use crate::support::http::{self, Response};
use crate::support::{Metrics, Node, wait_until};

/// Blocks until the daemon closes it, or the stream's timeout passes.
fn is_closed(mut stream: &TcpStream) -> bool {
    let result = stream.read_to_end(&mut Vec::new());
    result.map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, |_| true)
}

#[test]
fn each_route_answers_get_and_nothing_else() {
    let node = Node::new("6.12-idle");
    let daemon = node.start();
    for (path, content_type, text) in [
        ("/metrics", "text/plain; version=0.0.4; charset=utf-8", "steadyd_build_info"),
        ("/", "text/html; charset=utf-8", "metrics"),
        ("/api/v1/report", "application/json", "\"sources\""),
        ("/-/healthy", "text/plain; charset=utf-8", "Healthy"),
        ("/-/ready", "text/plain; charset=utf-8", "Ready"),
    ] {
        let response = daemon.get(path);
        assert_eq!((response.status, response.header("content-type")), (200, Some(content_type)));
        assert!(response.text().contains(text), "{path}: {}", response.text());
        let post = http::ask(http::connect(daemon.address), &format!("POST {path}"), "");
        assert_eq!(post.status, 405, "{path}");
    }
    assert_eq!(daemon.get("/metric").status, 404);
}

#[test]
fn the_local_socket_serves_the_same_routes() {
    let node = Node::new("6.12-idle");
    let _daemon = node.start();
    let socket = UnixStream::connect(node.path("run/steadyd/api.sock")).unwrap();
    assert_eq!(Metrics::parse(http::ask(socket, "GET /metrics", "").text()).state("vmstat"), "ok");
}

#[test]
fn metrics_are_compressed_only_for_a_client_that_accepts_it() {
    let node = Node::new("6.12-idle");
    let daemon = node.start();
    for (offer, encoding) in [
        ("gzip", Some("gzip")),
        ("zstd, GZIP;q=0.5", Some("gzip")),
        ("gzip;q=0", None),
        ("identity", None),
    ] {
        let response =
            http::get(daemon.address, "/metrics", &format!("Accept-Encoding: {offer}\r\n"));
        assert_eq!(response.header("content-encoding"), encoding, "{offer}");
        let text = match encoding {
            Some(_) => std::io::read_to_string(flate2::read::GzDecoder::new(&*response.body)),
            None => Ok(response.text().into()),
        };
        let total = Metrics::parse(&text.unwrap()).get("memory_total_bytes");
        assert_eq!(total, Some(733_000.0 * 1024.0), "{offer}");
    }
}

#[test]
fn it_is_healthy_at_once_and_ready_when_a_silent_driver_has_timed_out() {
    let node = Node::with_gpus("busy-8gpu");
    node.tell_driver("fault.* = hang");
    let daemon = node.spawn();
    assert_eq!((daemon.get("/-/ready").status, daemon.get("/-/healthy").status), (503, 200));
    wait_until("readiness", || daemon.get("/-/ready").status == 200);
    assert_eq!(daemon.metrics().state("gpu"), "stale");
}

#[test]
fn idle_clients_beyond_the_cap_displace_each_other_and_not_a_scrape() {
    let node = Node::new("6.12-idle");
    let daemon = node.start();
    // Each has made a request, so the short timeout for a first one closes none of them.
    let idle = |_| {
        let stream = http::connect(daemon.address);
        assert_eq!(http::ask(&stream, "GET /-/healthy", "").status, 200);
        stream
    };
    let clients: Vec<_> = (0..600).map(idle).collect();
    assert_eq!(daemon.metrics().state("vmstat"), "ok");
    assert!(clients[..600 - 512].iter().all(is_closed));
    assert_eq!(http::ask(&clients[599], "GET /-/healthy", "").status, 200);
}

#[test]
fn a_silent_or_half_sent_request_times_out_and_a_scrapers_connection_does_not() {
    let node = Node::new("6.12-idle");
    let daemon = node.start();
    let opened = Instant::now();
    let [scraper, silent, mut half] = [(); 3].map(|()| http::connect(daemon.address));
    assert_eq!(http::ask(&scraper, "GET /metrics", "").status, 200);
    half.write_all(b"GET /metrics HTTP/1.1\r\nHo").unwrap();
    assert!(is_closed(&silent) && is_closed(&half));
    assert!(opened.elapsed() >= Duration::from_secs(10));
    assert_eq!(http::ask(&scraper, "GET /metrics", "").status, 200);
}

#[test]
fn an_oversized_or_malformed_request_is_refused() {
    let node = Node::new("6.12-idle");
    let daemon = node.start();
    let oversized = format!("GET /metrics HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(64 * 1024));
    for (request, status) in [(oversized.as_str(), 431), ("\x16\x03\x01 hello\r\n\r\n", 400)] {
        let mut stream = http::connect(daemon.address);
        // The refusal may come before the last byte is sent.
        let _ = stream.write_all(request.as_bytes());
        assert_eq!(Response::read(&stream).status, status);
        assert!(is_closed(&stream));
    }
    assert_eq!(daemon.get("/metrics").status, 200);
}
