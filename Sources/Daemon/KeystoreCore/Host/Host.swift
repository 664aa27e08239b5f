import Glibc
import KeystoreAPI
import KeystorePOSIX

/// Everything that the core needs of the machine around it.
package struct Host: Sendable {
    let time: any TimeSource
    let fingerprints: any FingerprintReader
    let polkit: any PolkitAuthority
    let accounts: any AccountDirectory
    let journal: any Journal
    /// Whether the kernel ties a connection to its process, and not merely to a pid.
    let isolatesAppsExactly: Bool
    /// Whom the daemon runs as.
    let daemonUID: UInt32

    package init(
        time: any TimeSource, fingerprints: any FingerprintReader, polkit: any PolkitAuthority,
        accounts: any AccountDirectory, journal: any Journal, isolatesAppsExactly: Bool, daemonUID: UInt32 = geteuid()
    ) {
        self.time = time
        self.fingerprints = fingerprints
        self.polkit = polkit
        self.journal = journal
        self.accounts = accounts
        self.isolatesAppsExactly = isolatesAppsExactly
        self.daemonUID = daemonUID
    }
}

package protocol TimeSource: Sendable {
    /// Seconds since 1970. It may jump either way.
    var wall: Int { get }
    /// Counts sleep, and never jumps.
    var sinceBoot: Duration { get }
    /// Tells whether two readings of `sinceBoot` can be compared.
    var bootID: String { get }
}

package protocol Journal: Sendable {
    /// For the administrator. The text holds no secret, and may hold anyone's words.
    func log(_ message: String)

    /// An audit event. They come at a bounded rate.
    func record(_ event: Event)
}

/// Asks a user to approve one use of a key, by a means that answers only yes or no.
package protocol Authenticator: Sendable {
    /// Blocks until there is a verdict, or until `cancel` can be read, and then withdraws the question. Any failure is
    /// `unavailable`. Several threads may ask at once, and an approval belongs to one question alone.
    func ask(_ question: Question, cancel: Descriptor) -> Verdict
}

package protocol PolkitAuthority: Authenticator {
    /// Why this daemon could never ask the user, if that is known. It asks nobody.
    func obstacle(toAsking uid: UInt32) -> String?
}

package protocol AccountDirectory: Sendable {
    /// Nil if no account has the uid. It may wait for a server.
    func name(of uid: UInt32) throws -> String?
}

package protocol FingerprintReader: Sendable {
    /// As `Authenticator.ask`. `mismatch` is called for each wrong finger, and says whether another may be tried.
    func ask(_ question: Question, cancel: Descriptor, mismatch: () -> Bool) -> Verdict

    /// Identifies the user's enrolled prints: it changes when one is added, removed or enrolled again. It is empty if
    /// there are none, and nil if they cannot be read.
    func digestOfPrints(of uid: UInt32) -> [UInt8]?
}

package struct Question: Sendable {
    /// Who must approve.
    package let uid: UInt32
    package let caller: Caller
    package let prompt: Prompt
}

package enum Verdict: Sendable {
    case approved
    /// The user was asked, and failed or said no.
    case refused
    /// The user dismissed the question, or it was withdrawn.
    case cancelled
    /// The user could not be asked.
    case unavailable
}

/// What happens at a user's seat or remote desktop. Other logins, such as ssh's, cause none of these.
package enum SeatEvent: Sendable {
    case screenLocked
    /// Also a new login whose screen is not locked.
    case screenUnlocked
    /// A login that is older than the daemon does not say that it is locked. Not every lock shows there.
    case screenFound
    /// The user's last such login has ended.
    case loggedOut
}

/// Whoever watches the login manager reports here. A lock is in force when its call returns.
package protocol SeatObserver: Sendable {
    func note(_ event: SeatEvent, of uid: UInt32)

    /// Returns once the keys that it locks have left memory and the TPM.
    func machineWillSleep()
}
