import KeystoreCryptography
import KeystoreText
import SecretMemory

/// The layers round a record's secret, from the inside out: its PIN, the class `passcode`, the class of its
/// accessibility, and the device key. A record has the last always and the others as its policy says, so opening it needs
/// all of its gates.
struct Wrappings {
    /// The class that the lock state opens.
    private(set) var lockClass: KeyClass?
    private(set) var isInPasscodeClass: Bool = false
    /// Ties each layer to this record's secret.
    private let contextName: String

    init(_ record: GatedRecord) {
        switch record.facts.content {
        case .key(let key): contextName = "key/\(key.id)"
        case .secret: contextName = "secret/\(record.id.bytes.hex)"
        }
        for restriction in record.restrictions.all {
            switch restriction {
            case .accessibility(.afterFirstUnlock): lockClass = .afterFirstUnlock
            case .accessibility(.whenUnlocked): lockClass = .whenUnlocked
            // With any other method beside the passcode, the record must open without it.
            case .authentication(let methods, _): isInPasscodeClass = methods.allSatisfy(Self.yieldsUserSecret)
            // The PIN's layer comes with its guard.
            case .accessibility(.always), .pinAttempts, .notBefore, .notAfter, .maxUses, .lease, .pcrs: break
            }
        }
    }

    private static func yieldsUserSecret(_ method: Method) -> Bool {
        switch method {
        case .passcode: true
        case .fingerprint, .polkit, .presence: false
        }
    }

    /// From the inside out.
    var classes: [KeyClass] { (isInPasscodeClass ? [.passcode] : []) + (lockClass.map { [$0] } ?? []) }

    private var context: [UInt8] { Array(contextName.utf8) }

    /// `strong` is what the PIN's guard releases.
    func addingPinLayer(to secret: SecretBytes, strong: SecretBytes) throws -> SecretBytes {
        SecretBytes(copying: try AESGCM.wrap(secret, key: strong, associatedData: context))
    }

    func removingPinLayer(from secret: SecretBytes, strong: SecretBytes?) throws -> SecretBytes {
        try strong.map { try AESGCM.unwrap(secret, key: $0, associatedData: context) } ?? secret
    }

    /// `user` is needed for a record that is in a class.
    func addingOuterLayers(to secret: SecretBytes, deviceKey: DeviceKey, user: UserRecord?) throws -> [UInt8] {
        let sealed = try classes.reduce(secret) { inner, keyClass in
            guard let user else { throw CryptographyError.invalidKey }
            return try keyClass.seal(inner, context: context, to: user)
        }
        return try deviceKey.wrap(sealed, as: contextName)
    }

    func removingOuterLayers(from payload: [UInt8], deviceKey: DeviceKey, key: (KeyClass) throws -> PrivateKey) throws
        -> SecretBytes
    {
        try classes.reversed().reduce(deviceKey.unwrap(payload, as: contextName)) {
            try $1.open($0, context: context, with: key($1))
        }
    }
}

extension GatedRecord {
    var wrappings: Wrappings { Wrappings(self) }

    /// Replaces both payloads.
    mutating func wrap(_ value: SecretBytes, previous: SecretBytes?, deviceKey: DeviceKey, user: UserRecord) throws {
        let wrappings = wrappings
        payload = try wrappings.addingOuterLayers(to: value, deviceKey: deviceKey, user: user)
        self.previous =
            try previous.map { try wrappings.addingOuterLayers(to: $0, deviceKey: deviceKey, user: user) } ?? []
    }
}
