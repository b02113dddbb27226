//! Opens the daemon's listening sockets, before it drops its privileges.

use std::fs::{DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::Path;

use rustix::fs::Mode;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::api::socket::{API_SOCKET, via_short_path};
use crate::collect::reporter;
use crate::config::ListenAddress;
use crate::model::failure::Failure;

pub fn listen(address: ListenAddress) -> Result<TcpListener, Failure> {
    let bound = match address {
        ListenAddress::One(address) => bind(address),
        ListenAddress::AllInterfaces(port) => match bind((Ipv6Addr::UNSPECIFIED, port).into()) {
            // IPv6 is turned off on many clusters.
            Err(error) if error.kind() != ErrorKind::AddrInUse => {
                bind((Ipv4Addr::UNSPECIFIED, port).into())
            }
            result => result,
        },
    };
    bound.map_err(|error| {
        Failure::new(format!(
            "cannot listen on {address}: {error}; choose another with --web.listen-address"
        ))
    })
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    Ok(socket.into())
}

/// The socket that local commands ask, and the one that reporters send to. Anyone may use both:
/// the first only tells what the node is doing, and the second is trusted with nothing.
pub fn listen_locally(dir: &Path) -> io::Result<(UnixListener, UnixDatagram)> {
    if !dir.exists() {
        DirBuilder::new().recursive(true).mode(0o755).create(dir)?;
        std::fs::set_permissions(dir, Permissions::from_mode(0o755))?;
    }
    if via_short_path(dir, API_SOCKET, |path| UnixStream::connect(path)).is_ok() {
        return Err(io::Error::other("another steadyd is using it"));
    }
    let api = bind_for_all(dir, API_SOCKET, |path| UnixListener::bind(path))?;
    api.set_nonblocking(true)?;
    let reporter = bind_for_all(dir, reporter::SOCKET, |path| {
        // Asked for before binding, so that no datagram can arrive without its sender's identity.
        let socket = Socket::new(Domain::UNIX, Type::DGRAM, None)?;
        rustix::net::sockopt::set_socket_passcred(&socket, true)?;
        socket.bind(&SockAddr::unix(path)?).map(|()| socket.into())
    })?;
    Ok((api, reporter))
}

fn bind_for_all<T>(
    dir: &Path,
    name: &str,
    bind: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    via_short_path(dir, name, |path| {
        let _ = std::fs::remove_file(path);
        // A chmod afterwards would follow a link that the directory's owner had swapped in.
        let mask = rustix::process::umask(Mode::from_raw_mode(0o111));
        let bound = bind(path);
        rustix::process::umask(mask);
        bound
    })
}
