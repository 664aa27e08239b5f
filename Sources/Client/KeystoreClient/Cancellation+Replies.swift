import KeystoreAPI
import KeystorePOSIX
import KeystoreVarlink

extension Cancellation {
    /// Cancelling hangs up, which also tells the daemon to drop the call. The end of `requester` cancels too.
    func receive(on connection: Connection, within timeout: Duration?, for requester: Descriptor? = nil)
        throws(KeystoreError) -> VarlinkReply
    {
        guard watch(connection.stream.socket) else { throw .cancelled }
        let outcome = Result { () throws(KeystoreError) in
            try connection.receive(within: timeout, for: requester)
        }
        guard watch(nil) else { throw .cancelled }
        return try outcome.get()
    }
}
