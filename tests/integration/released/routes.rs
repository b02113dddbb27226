//! The routes and their parameters. The page's scripts and styles are its own affair.

use std::os::unix::net::UnixStream;

use super::pins::idle_node;
use crate::support::http;

#[test]
fn every_route_keeps_its_status_and_type_on_the_port_and_on_the_socket() {
    let node = idle_node();
    let daemon = node.start();
    for (route, status, kind) in [
        ("/", 200, "text/html"),
        ("/metrics", 200, "text/plain; version=0.0.4"),
        ("/-/healthy", 200, "text/plain"),
        ("/-/ready", 200, "text/plain"),
        ("/api/v1/report", 200, "application/json"),
        ("/api/v1/why", 200, "application/json"),
        ("/api/v1/why?since=24h", 200, "application/json"),
        ("/api/v1/why?since=soon", 400, ""),
        ("/api/v1/why?workload=unknown", 404, ""),
        ("/api/v1/timeline", 200, "application/json"),
        ("/api/v1/timeline?since=24h", 200, "application/json"),
        ("/api/v1/timeline?since=soon", 400, ""),
        ("/api/v1/timeline?workload=unknown", 404, ""),
        ("/no-such-route", 404, ""),
    ] {
        let socket = UnixStream::connect(node.path("run/steadyd/api.sock")).unwrap();
        for response in [daemon.get(route), http::ask(socket, &format!("GET {route}"), "")] {
            assert_eq!(response.status, status, "{route}");
            let found = response.header("content-type").unwrap_or_default();
            assert!(found.starts_with(kind), "{route} is {found}");
        }
    }
}
