//! The messages between ranks during a collective call.

use std::io::Write;
use std::net::{Shutdown, TcpStream};

use ginproof_seams::rma::AbortFlag;
use rustix::event::{PollFd, PollFlags};

use super::error::Error;
use super::rendezvous::{read_up_to, wait_for};

/// The message of one step. A word is wide enough for a GID.
pub type Words = [u128; 6];

/// A message that needs only its first words.
pub fn padded<const N: usize>(first: [u128; N]) -> Words {
    let mut words = Words::default();
    words[..N].copy_from_slice(&first);
    words
}

/// The step, whether it went well, and the words.
const FRAME_BYTES: usize = 128;

/// Names each exchange, so that ranks in different calls notice.
#[derive(Clone, Copy)]
pub enum Step {
    Ports = 1,
    Region,
    Peers,
    QpNumbers,
    Ready,
}

/// A socket to every other rank.
pub struct Mesh {
    pub rank: u32,
    /// In the order of the ranks.
    pub sockets: Vec<(u32, TcpStream)>,
    pub abort: AbortFlag,
}

impl Mesh {
    /// Sends each rank, this one too, whether our part of `step` worked and a message, and returns
    /// the message of each. If any failed then all do, so that all can try again together (R8).
    pub fn agree<T>(
        &mut self,
        step: Step,
        ours: Result<T, Error>,
        message: impl Fn(&T, u32) -> Words,
    ) -> Result<(T, Vec<Words>), Error> {
        let received = self.exchange(step, |peer| {
            ours.as_ref().ok().map(|ours| message(ours, peer))
        });
        if received.is_err() {
            // No later frame could be trusted, and closing ends every wait for one.
            for (_, socket) in &self.sockets {
                let _ = socket.shutdown(Shutdown::Both);
            }
        }
        let (ours, mut received) = (ours?, received?);
        received.insert(self.rank as usize, Some(message(&ours, self.rank)));
        let all = (0..)
            .zip(received)
            .map(|(peer, words)| words.ok_or(Error::Refused(peer)));
        Ok((ours, all.collect::<Result<_, _>>()?))
    }

    /// A rank is at most one frame ahead of another, so no write has to wait.
    fn exchange(
        &self,
        step: Step,
        message: impl Fn(u32) -> Option<Words>,
    ) -> Result<Vec<Option<Words>>, Error> {
        for (peer, socket) in &self.sockets {
            let words = message(*peer);
            let head = [step as u128, words.is_some().into()];
            let frame = head.into_iter().chain(words.unwrap_or_default());
            let frame: Vec<u8> = frame.flat_map(u128::to_le_bytes).collect();
            // If the peer has gone, the read below fails.
            let _ = { socket }.write_all(&frame);
        }
        let receive = |(peer, socket): &(u32, TcpStream)| self.receive(step, *peer, socket);
        self.sockets.iter().map(receive).collect()
    }

    fn receive(&self, step: Step, peer: u32, socket: &TcpStream) -> Result<Option<Words>, Error> {
        let (mut frame, mut complete) = (Vec::new(), false);
        while !complete {
            wait_for(
                &mut [PollFd::new(socket, PollFlags::IN)],
                self.abort.as_ref(),
            )?;
            complete = read_up_to(socket, &mut frame, FRAME_BYTES)
                .map_err(|error| Error::Unreachable(peer, error))?;
        }
        let (words, _) = frame.as_chunks();
        let [its_step, went_well, words @ ..]: [u128; 8] =
            std::array::from_fn(|index| u128::from_le_bytes(words[index]));
        if its_step != step as u128 {
            return Err(Error::OutOfStep(peer));
        }
        Ok((went_well != 0).then_some(words))
    }
}

// Between ranks, a mistake here shows only as a wait that never ends.
#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, TcpListener};

    use ginproof_seams::rma::Abort;

    use super::*;

    #[test]
    fn an_aborted_rank_reads_no_frame() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        (listener.accept().unwrap().0)
            .write_all(&[0; FRAME_BYTES])
            .unwrap();
        let (rank, sockets, abort) = (0, Vec::new(), Some(Abort::raised()));
        let aborted = Mesh {
            rank,
            sockets,
            abort,
        }
        .receive(Step::Ports, 1, &socket);
        assert!(matches!(aborted, Err(Error::Aborted)));
    }
}
