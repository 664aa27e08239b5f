import CommandKit
import KeystoreAPI
import SSHAgent

extension Context {
    /// Otherwise the user would learn it only from a server's "Permission denied".
    func warnUnlessOffered(_ key: Key) {
        guard let keystore = try? connect(), let omissions = try? KeyListing.omissions(of: key, in: keystore) else {
            return
        }
        for omission in omissions { Keystorectl.program.tell("warning: in the SSH agent, \(omission)") }
    }
}
