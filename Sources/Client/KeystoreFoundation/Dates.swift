import FoundationEssentials
import KeystoreAppAPI
import KeystoreClient

extension Policy {
    /// `notBefore`, as a date. A fraction of a second is rounded up, so that the key works no sooner.
    public var notBeforeDate: Date? {
        get { notBefore.map(Date.init(second:)) }
        set { notBefore = newValue?.second(rounded: .up) }
    }

    /// `notAfter`, as a date. The key works to the end of that second.
    public var notAfterDate: Date? {
        get { notAfter.map(Date.init(second:)) }
        set { notAfter = newValue?.second(rounded: .down) }
    }
}

extension Key {
    /// `created`, as a date.
    public var creationDate: Date { Date(second: created) }

    /// `lastUsed`, as a date.
    public var lastUseDate: Date? { lastUsed.map(Date.init(second:)) }

    /// `restricted`, as a date.
    public var restrictionDate: Date? { restricted.map(Date.init(second:)) }
}

extension Secret {
    /// `created`, as a date.
    public var creationDate: Date { Date(second: created) }

    /// `modified`, as a date.
    public var modificationDate: Date { Date(second: modified) }
}

extension Event {
    /// `time`, as a date.
    public var date: Date { Date(second: time) }
}

extension Session {
    /// `expiresAt`, as a date.
    public var expirationDate: Date? { expiresAt.map(Date.init(second:)) }

    /// `authenticatedAt`, as a date.
    public var authenticationDate: Date? { authenticatedAt.map(Date.init(second:)) }
}

extension Invitation {
    /// `expiresAt`, as a date.
    public var expirationDate: Date? { expiresAt.map(Date.init(second:)) }
}

extension Device {
    /// `createdAt`, as a date.
    public var creationDate: Date? { createdAt.map(Date.init(second:)) }
}

extension VaultStatus {
    /// `lastChecked`, as a date.
    public var lastCheckDate: Date? { lastChecked.map(Date.init(second:)) }

    /// `lastSynchronised`, as a date.
    public var lastSynchronisationDate: Date? { lastSynchronised.map(Date.init(second:)) }
}

extension Date {
    fileprivate init(second: Int) { self.init(timeIntervalSince1970: TimeInterval(second)) }

    /// A date that is no number, or too far off for one, becomes the limit that allows least.
    fileprivate func second(rounded rule: FloatingPointRoundingRule) -> Int {
        Int(exactly: timeIntervalSince1970.rounded(rule)) ?? (rule == .up ? .max : .min)
    }
}
