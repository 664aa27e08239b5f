import KeystoreCore
import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink

/// Sends the replies before the last to a call that was made with `more`.
struct ReplyStream {
    let stream: MessageStream

    /// A watcher that does not read, or has gone, is of no use to anyone.
    struct Broken: Error {}

    func send(_ parameters: JSON) throws(Broken) {
        do {
            try stream.send(frame: MessageStream.frame(VarlinkReply(parameters, continues: true)))
        } catch {
            throw Broken()
        }
    }

    func awaitHangUp() throws {
        _ = try Poll.wait(for: [(stream.socket, .hangUp)], until: nil)
        throw Broken()
    }

    /// Passes news on until the peer hangs up or the store closes.
    func relay<Element>(_ news: Subscription<Element>, as parameters: (Element) -> JSON) throws {
        while try !Poll.wait(for: [(stream.socket, .hangUp), (news.ready, .input)], until: nil)[0] {
            for element in try news.take() { try send(parameters(element)) }
        }
        throw Broken()
    }
}
