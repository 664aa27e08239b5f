import KeystoreCryptography

/// Android's attestation extension: what the device says of a key.
package struct KeyDescription: Sendable {
    package enum Level: Int, Sendable {
        case software, trustedEnvironment, strongBox
    }

    static let id: ObjectID = [1, 3, 6, 1, 4, 1, 11_129, 2, 1, 17]

    package let attestationVersion: Int
    package let attestationLevel: Level
    package let keyMintVersion: Int
    package let keyMintLevel: Level
    package let challenge: [UInt8]
    /// What Android itself says.
    package let software: Authorizations
    /// What the secure hardware says.
    package let hardware: Authorizations

    init(_ value: ASN1) throws {
        let fields = try value.children(atLeast: 8)
        guard let attestationLevel = Level(rawValue: try fields[1].integer()),
            let keyMintLevel = Level(rawValue: try fields[3].integer())
        else { throw MalformedASN1() }
        self.attestationLevel = attestationLevel
        self.keyMintLevel = keyMintLevel
        attestationVersion = try fields[0].integer()
        keyMintVersion = try fields[2].integer()
        challenge = try fields[4].octets()
        software = try Authorizations(fields[6])
        hardware = try Authorizations(fields[7])
    }
}

/// One of the two lists. Entries may come in any order, and unknown ones are skipped.
package struct Authorizations: Sendable {
    enum Tag: Int {
        case purposes = 1
        case algorithm = 2
        case keySize = 3
        case digests = 5
        case curve = 10
        case notBefore = 400
        case notAfter = 401
        case maxUses = 405
        case noAuthentication = 503
        case authenticators = 504
        case authenticationTimeout = 505
        case unlockedDevice = 509
        case created = 701
        case origin = 702
        case rootOfTrust = 704
        case application = 709
        /// Ours: a keystored policy that the other tags cannot express, as JSON.
        case keystoredPolicy = 10_000
    }

    package struct RootOfTrust: Equatable, Sendable {
        package let isLocked: Bool
        /// 0 is verified, 1 self-signed, 2 unverified, 3 failed.
        package let bootState: Int
    }

    package struct Application: Equatable, Sendable {
        package let packages: [String]
        /// SHA-256 of each signing certificate.
        package let signers: [[UInt8]]
    }

    package private(set) var purposes: Set<Int> = []
    package private(set) var digests: Set<Int> = []
    package private(set) var needsNoAuthentication: Bool = false
    package private(set) var needsUnlockedDevice: Bool = false
    package private(set) var rootOfTrust: RootOfTrust?
    package private(set) var application: Application?
    private(set) var numbers: [Tag: Int] = [:]

    /// Bits: 1 is the device's password, 2 a biometric.
    package var authenticators: Int? { numbers[.authenticators] }
    package var authenticationTimeout: Int? { numbers[.authenticationTimeout] }
    /// 0 is generated on the device.
    package var origin: Int? { numbers[.origin] }

    /// Seconds since 1970. It should be in milliseconds, and some devices give microseconds.
    package var created: Int? { numbers[.created].map { $0 / ($0 > 100_000_000_000_000 ? 1_000_000 : 1000) } }

    init(_ list: ASN1) throws {
        for entry in try list.children() {
            guard case .context(let number) = entry.tag, let tag = Tag(rawValue: number) else { continue }
            switch tag {
            case .purposes: purposes.formUnion(try entry.inner().children(of: .set).map { try $0.integer() })
            case .digests: digests.formUnion(try entry.inner().children(of: .set).map { try $0.integer() })
            case .noAuthentication: needsNoAuthentication = true
            case .unlockedDevice: needsUnlockedDevice = true
            case .algorithm, .keySize, .curve, .authenticators, .authenticationTimeout, .created, .origin:
                try Self.set(&numbers[tag], to: entry.inner().integer())
            case .rootOfTrust:
                let parts = try entry.inner().children(atLeast: 3)
                try Self.set(&rootOfTrust, to: RootOfTrust(isLocked: parts[1].boolean(), bootState: parts[2].integer()))
            case .application:
                let parts = try ASN1(entry.inner().octets()).children(atLeast: 2)
                let packages = try parts[0].children(of: .set).map { try $0.children(atLeast: 1)[0].text }
                try Self.set(
                    &application,
                    to: Application(packages: packages, signers: parts[1].children(of: .set).map { try $0.octets() }))
            case .notBefore, .notAfter, .maxUses, .keystoredPolicy: continue
            }
        }
    }

    /// An entry may be repeated, but may not contradict itself.
    private static func set<Value: Equatable>(_ field: inout Value?, to value: Value) throws(MalformedASN1) {
        guard field ?? value == value else { throw MalformedASN1() }
        field = value
    }
}
