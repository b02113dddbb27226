//! Receives the reporter's datagrams. The sender's identity comes from the kernel, and nothing in
//! a message is trusted.

use std::io::IoSliceMut;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use nix::sys::socket::{ControlMessageOwned, MsgFlags, UnixCredentials, recvmsg};

use crate::model::text::{clean, clean_to};
use crate::model::training::{Message, Receipt};

pub const SOCKET: &str = "reporter.sock";
pub const SIZE_LIMIT: usize = 16_384;

#[derive(Clone, Copy)]
pub struct Sender {
    pub pid: u32,
    pub uid: u32,
}

/// Waits for one datagram, and gives its true length, which may be more than `buffer` took.
pub fn receive(
    socket: &UnixDatagram,
    buffer: &mut [u8],
) -> std::io::Result<(usize, Option<Sender>)> {
    // With room only for credentials, the kernel closes any descriptor that a sender attaches.
    let (mut control, mut parts) = (nix::cmsg_space!(UnixCredentials), [IoSliceMut::new(buffer)]);
    let flags = MsgFlags::MSG_TRUNC | MsgFlags::MSG_CMSG_CLOEXEC;
    let received = recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut control), flags)?;
    let sender = received.cmsgs().into_iter().flatten().find_map(|message| match message {
        // The pid is 0 for a process outside our namespace, which rustix's type cannot hold.
        ControlMessageOwned::ScmCredentials(who) if who.pid() > 0 => {
            Some(Sender { pid: who.pid().unsigned_abs(), uid: who.uid() })
        }
        _ => None,
    });
    Ok((received.bytes, sender))
}

pub fn parse(bytes: &[u8]) -> Result<Message, Receipt> {
    #[derive(serde::Deserialize)]
    struct Envelope {
        v: u64,
    }
    // serde would also fill a struct from an array.
    let envelope = serde_json::from_slice::<Envelope>(bytes)
        .ok()
        .filter(|_| bytes.trim_ascii_start().starts_with(b"{"));
    if envelope.ok_or(Receipt::Malformed)?.v != 1 {
        return Err(Receipt::UnknownVersion);
    }
    let mut message = serde_json::from_slice::<Message>(bytes)
        .ok()
        .filter(Message::is_plausible)
        .ok_or(Receipt::Malformed)?;
    let allocator = &mut message.allocator;
    let names = [&mut message.framework, &mut message.version, &mut allocator.backend];
    let uuids = message.devices.iter_mut().map(|pool| &mut pool.uuid);
    let collective = message.stuck.as_mut().map(|stuck| &mut stuck.collective);
    let loader = message.profile.as_mut().and_then(|profile| profile.other_loader.as_mut());
    (names.into_iter().chain(uuids).chain(collective).flatten())
        .chain(loader.map(|loader| &mut loader.library))
        .for_each(|text| *text = clean_to(text, 48));
    allocator.config = allocator.config.as_deref().map(clean);
    allocator
        .environment
        .iter_mut()
        .flat_map(|all| all.values_mut())
        .for_each(|value| *value = clean_to(value, 512));
    Ok(message)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const VALID: &str = r#"{"v":1,"framework":"torch","version":"2.6.0\u001b[2J","rank":3,"from_a_later_release":[],
        "steps":{"count":2,"seconds":0.2,"buckets":[0,0,0,2,0,0,0,0,0,0,0,0],"recent":[[0.1,0.5]]},
        "profile":{"sampled":true,"seconds":{"gc":0.25,"later":1},"waits":[7,"w."],
                   "recent":[{"activity":"host_code","seconds":0.75,"lag":0.125,"place":["f","a.py",3]}],
                   "recompiles":{"reason":"later"},"other_loader":{"library":"x\u0007","wait_seconds":3}},
        "stuck":{"activity":"later","collective":"a\nb","still_seconds":4,"collectives":{"0/0":9}},
        "loader_wait_seconds":0.5,"devices":[{"index":0,"allocated_bytes":1024}]}"#;

    #[test]
    fn a_message_is_taken_whole_or_not_at_all() {
        assert_eq!(parse(VALID.as_bytes()).unwrap().version.unwrap(), "2.6.0�[2J");
        for (old, new, expected) in [
            (r#""v":1"#, r#""v":2,"rank":"any""#, Receipt::UnknownVersion),
            (r#""v":1,"#, "", Receipt::Malformed),
            (r#""count":2"#, r#""count":3"#, Receipt::Malformed),
            ("[0,0,0,2,", "[0,0,2,", Receipt::Malformed),
            ("[[0.1,", "[[-0.1,", Receipt::Malformed),
            (":0.5,", ":1e300,", Receipt::Malformed),
            ("1024", "18446744073709551615", Receipt::Malformed),
            (r#"[{"index":0"#, r#"[{"index":0},{"index":0"#, Receipt::Malformed),
            (":0.75,", ":-1,", Receipt::Malformed),
            ("[7,", "[18446744073709551615,", Receipt::Malformed),
            (r#""a.py",3"#, r#""a.py""#, Receipt::Malformed),
            (r#""still_seconds":4"#, r#""still_seconds":1e300"#, Receipt::Malformed),
            (VALID, "[1]", Receipt::Malformed),
        ] {
            assert_eq!(parse(VALID.replace(old, new).as_bytes()), Err(expected), "{new}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_is_accepted_is_plausible_and_clean(at in 0..VALID.len(), junk in "[-0-9e.\"\\\\,:\\[\\]{}\\x00-\\x1f]{0,6}") {
            if let Ok(message) = parse(format!("{}{junk}{}", &VALID[..at], &VALID[at..]).as_bytes()) {
                prop_assert!(message.loader_wait_seconds.is_none_or(|seconds| (0.0..=1e9).contains(&seconds)));
                let collective = message.stuck.and_then(|stuck| stuck.collective);
                let library = message.profile.and_then(|profile| Some(profile.other_loader?.library));
                prop_assert!(![message.framework, message.version, collective, library].iter().flatten().any(|text| text.contains(char::is_control)));
            }
        }
    }
}
