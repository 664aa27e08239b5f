import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreLease
import KeystorePOSIX
import KeystoreText

// Leases and revocations.
extension Vault {
    /// How long an unlock waits to hear of a revocation.
    private static let askingSeconds: Int = 2

    func account(of header: Header) throws -> Account {
        guard let source = header.source else { throw VaultError.notLeased }
        return try Account(source.account, folder: source.accountFolder, keystore: factorKeys().keystore)
    }

    func renew(_ file: VaultFile) throws {
        guard let source = file.header.source else { throw VaultError.notLeased }
        // This needs no signature, and so reaches a device that is locked or has lost its key.
        try applyRevocation(if: server(of: source, in: file).hasRevoked(source, seconds: nil), to: file)
        try renewLease(of: file, source)
    }

    private func renewLease(of file: VaultFile, _ source: Header.Source) throws {
        let factorKeys = try factorKeys()
        let account = try account(of: file.header)
        guard try account.deviceKey()?.id == source.key.text else { throw VaultError.deviceKeyChanged }
        guard case .lease(let lease) = try account.checkIn(source, nonce: factorKeys.keystore.beginLease(source.terms))
        else {
            return try applyRevocation(if: true, to: file)
        }
        try Cancellation.ignoring { try apply(lease, from: source, to: file, factorKeys) }
    }

    private func apply(_ lease: String, from source: Header.Source, to file: VaultFile, _ factorKeys: FactorKeys) throws
    {
        // The policy comes first, so that no factor which it forbids gets the new time.
        try file.writing { try file.change { $0.source?.lease = lease } }
        try file.writing {
            let policy = try file.header.policy()
            for wrapper in try file.wrappers()
            where try !policy.allows(wrapper.factor, factorKeys.key(of: wrapper)) {
                try wrapper.alias.map(factorKeys.delete)
                try file.removeWrapper(of: wrapper.factor)
            }
        }
        try factorKeys.keystore.renewLease(source.terms, lease: lease)
        try file.writing { try file.change { $0.checked = Clocks.wall } }
    }

    /// A check-in that nobody waits for. Returns why it left the lease as it was, or nil if it renewed it.
    ///
    /// It always hears of a revocation. It never asks for an unlock, and for a finger only once half the lease is gone.
    package func checkInUnattended() throws -> String? {
        try VaultError.translating {
            guard let file = try fileIfAny(), let source = file.header.source else { return "it holds no leased vault" }
            do {
                try applyRevocation(if: server(of: source, in: file).hasRevoked(source, seconds: nil), to: file)
                guard try !factorKeys().keystore.userState().locked else { return "the keystore is locked" }
                if try account(of: file.header).deviceKey()?.verification == .platform,
                    try 2 * (readStatus().leaseSecondsLeft ?? 0) > source.verifiedLease().seconds
                {
                    return "its key asks for you, and over half of the lease is left"
                }
                try renewLease(of: file, source)
                return nil
            } catch let error as DeviceBindingError where error.diagnostic.kind == .unreachable {
                return error.diagnostic.cause
            }
        }
    }

    /// Asks briefly. Whatever is not a signed revocation counts as being offline.
    func heedRevocation(of file: VaultFile) throws {
        guard let source = file.header.source else { return }
        let server = try server(of: source, in: file)
        let isRevoked = try? server.hasRevoked(source, seconds: Self.askingSeconds)
        try applyRevocation(if: isRevoked == true, to: file)
        // A question that the caller broke off is not one that went unanswered.
        try Cancellation.check()
    }

    /// The vault keeps its server's address, so that it hears of a revocation whatever becomes of the account. While the
    /// account is at that server, its pins are the newer ones. A vault that knows of no server to ask stays closed.
    private func server(of source: Header.Source, in file: VaultFile) throws -> ServerAddress {
        let remembered = Result { try ServerAddress.remembered(by: account(of: file.header)) }
        if let (server, key) = try? remembered.get(), key == source.key || server.url == source.server?.url {
            if server != source.server { try? file.writing { try file.change { $0.source?.server = server } } }
            return server
        }
        if let server = source.server { return server }
        // Format 1 kept none. The account's is the best guess, and only the pinned issuer's answers count.
        guard let server = try remembered.get()?.server else { throw VaultError.deviceKeyChanged }
        return server
    }

    private func applyRevocation(if isRevoked: Bool, to file: VaultFile) throws {
        guard isRevoked else { return }
        try destroy(file, withCopies: true)
        throw VaultError.revoked
    }
}

extension OfflinePolicy {
    /// A PIN's limit is fixed with its key, so one that allows more than the policy does must go.
    func allows(_ factor: Factor, _ key: Key?) -> Bool {
        guard factor == .pin || factor == .fingerprint else { return true }
        return factors.contains(factor.rawValue) && key?.policy.pinAttempts ?? 0 <= pinAttempts
    }
}
