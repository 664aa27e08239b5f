import DBus
import Glibc
import KeystoreCore
import KeystorePOSIX

/// Asks for a finger through fprintd, and for the digest of a user's prints through keystored-prints.
package struct Fprintd: FingerprintReader {
    private static let helperTimeout: Duration = .seconds(5)
    private static let digestSize: Int = 32

    private let printsSocket: String
    private let readerFaults: ThrottledLog
    private let helperFaults: ThrottledLog
    /// A claim on the reader is exclusive, and one touch must answer one question.
    private let queue: CancellableQueue = CancellableQueue()

    package init(printsSocket: String, journal: any Journal) {
        self.printsSocket = printsSocket
        readerFaults = ThrottledLog(to: journal)
        helperFaults = ThrottledLog(to: journal)
    }

    package func ask(_ question: Question, cancel: Descriptor, mismatch: () -> Bool) -> Verdict {
        do {
            let scan = try FingerScan(of: question.uid, cancel: cancel)
            // Someone who is not at the seat does not even queue.
            guard try scan.userAtSeat() != nil else { return .unavailable }
            let verdict = try queue.take(cancel: cancel) { try scan.run(mismatch: mismatch) } ?? .cancelled
            if verdict == .approved { readerFaults.clear() }
            return verdict
        } catch BusError.cancelled {
            return .cancelled
        } catch {
            readerFaults.log("Cannot ask for a fingerprint: \(error).")
            return .unavailable
        }
    }

    package func digestOfPrints(of uid: UInt32) -> [UInt8]? {
        do {
            let digest = try askHelper(about: uid)
            helperFaults.clear()
            return digest
        } catch {
            helperFaults.log("Fingerprints are unavailable: \(error). Check keystored-prints and its log.")
            return nil
        }
    }

    /// The question is a uid in four bytes. The answer is a byte of length and the digest, sent in one piece. A helper
    /// that cannot read the prints hangs up instead, so no failure looks like "no prints".
    private func askHelper(about uid: UInt32) throws(SystemError) -> [UInt8] {
        let action = "get a digest from \(printsSocket)"
        let socket = try UnixSocket.connect(to: printsSocket)
        let deadline = Clocks.monotonic + Self.helperTimeout
        guard [0, geteuid()].contains(try UnixSocket.credentials(of: socket).uid) else {
            throw SystemError("trust \(printsSocket), where another user listens", code: EPERM)
        }
        try UnixSocket.send(uid.bigEndianBytes, on: socket, by: deadline)
        guard try Poll.wait(for: [(socket, .input)], until: deadline)[0] else {
            throw SystemError(action, code: ETIMEDOUT)
        }
        var answer = [UInt8](repeating: 0, count: Self.digestSize + 2)
        let count = try systemCall(action) { recv(socket.number, &answer, answer.count, Int32(MSG_DONTWAIT)) }
        guard count == 1 + Int(answer[0]), [0, Self.digestSize].contains(count - 1) else {
            throw SystemError(action, code: count == 0 ? ENODATA : EBADMSG)
        }
        return Array(answer[1..<count])
    }
}
