import KeystoreClient
import KeystorePOSIX

/// An account's state, under its lock, and the keystore keys that it lists.
///
/// The file, the keystore and the server cannot change together, so the file leads. It lists a key before the keystore
/// makes it, and marks an enrolment or a rotation before the server hears of it. One write then switches to the new
/// keys. Whatever is listed and not needed is deleted before and after every call, however the last one ended.
final class AccountStore {
    private(set) var state: AccountState
    private let file: StateFile
    private let keystore: Keystore
    /// Whether `state` is known to be the file's, and to outlast a power cut.
    private var isDurable: Bool = false

    init(_ account: Account) throws {
        keystore = account.keystore
        file = try StateFile(for: account.name, in: account.folder)
        state = try file.read()
    }

    /// A write that fails at its last step has changed the file, and `state` follows it.
    func update(_ change: (inout AccountState) -> Void) throws {
        var changed = state
        change(&changed)
        isDurable = false
        do {
            try file.write(changed)
        } catch {
            state = (try? file.read()) ?? state
            throw error
        }
        state = changed
        isDurable = true
    }

    func sweep() throws {
        guard !state.strayAliases.isEmpty else { return }
        // A power cut must not bring back a file that needs these keys.
        if !isDurable {
            try file.synchronize()
            state = try file.read()
        }
        let strays = state.strayAliases
        try Cancellation.ignoring {
            for alias in strays { try unlessLost { try keystore.deleteKey(alias.text) } }
        }
        // A key that is gone and still listed does no harm.
        try? update { state in
            state.aliases.removeAll(where: strays.contains)
            if state.sessionKey.map(strays.contains) == true { state.sessionKey = nil }
        }
    }
}

/// Nil if `use` fails for good: its key is gone or invalidated, or did not seal what it is given.
func unlessLost<Value>(_ use: () throws -> Value) throws -> Value? {
    do {
        return try use()
    } catch let error as KeystoreError {
        switch error {
        case .keyNotFound, .keyInvalidated, .unsealFailed: return nil
        default: throw error
        }
    }
}
