import CommandKit
import DeviceBinding
import KeystoreCommands
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

/// What a command works with: its command line, its account, its secrets and its output.
struct Context: Sendable {
    let invocation: Invocation

    var wantsJSON: Bool { invocation.has(.json) }

    func account() throws -> Account {
        try Account(
            invocation.required(.account), server: invocation[.server], caFile: invocation[.caFile],
            pinnedKey: invocation[.pinnedKey], folder: invocation[.stateFolder])
    }

    /// For a command that takes no other PIN, so that either flag may name it.
    func onlyNewPIN(usually usual: Option) throws -> NewPIN {
        let given = [Option.pinFile, .newPINFile].filter(invocation.has)
        guard given.count < 2 else {
            throw UsageError("this takes one PIN, the new one", nextStep: "Give only \(usual.spelling).")
        }
        return try newPIN(from: SecretSource(given.first ?? usual, in: invocation, for: "a new PIN"))
    }

    /// A weak PIN is refused before it is typed again.
    func newPIN(from source: SecretSource) throws -> NewPIN {
        try source.readNew("New PIN") { try NewPIN($0) }
    }

    /// Runs `work`, and answers the keystore's prompts if the key is one that prompts.
    func approving<Value: Sendable>(
        _ verification: UserVerification?, _ work: @escaping @Sendable () throws -> Value
    ) throws -> Value {
        guard verification == .platform else { return try work() }
        return try OwnPrompts(Keystore.connect(), invocation).answering(work)
    }

    /// Proves the device's key, with the secret that its kind takes.
    func authenticate(_ work: @escaping @Sendable (Account, () throws -> SecretBytes) throws -> Session) throws {
        let account = try account()
        let kind = try account.deviceKey()?.verification
        try report(
            approving(kind) {
                try work(account) { try SecretSource(.pinFile, in: invocation, for: "the PIN").read("PIN") }
            })
    }

    func warnIfInSoftware(_ key: DeviceKey) {
        guard key.allowsSoftware, key.verification == .pin else { return }
        invocation.tell(
            "WARNING: --insecure-allow-software is for development. Without a TPM, a copy of the disk is this device.")
    }

    /// Prints a command's result in the form that was asked for.
    func report(_ value: some JSONEncodable = JSON([:]), rows: [[String]]) throws(SystemError) {
        try Descriptor.standardOutput.write(wantsJSON ? value.line : Table.text(rows))
    }

    func report(_ session: Session) throws(SystemError) {
        let who = session.identifier ?? session.identityID
        let end = session.expiresAt.map { ", until \(Timestamp.format($0))" } ?? ""
        try report(session, rows: [["Signed in as \(who) at \(session.assuranceLevel)\(end)."]])
    }

    /// Prints a secret alone on a line, or `object`, which holds it. Neither becomes a `String`.
    func reveal(_ secret: SecretBytes, in object: JSON) throws(SystemError) {
        let line = SecretBytes(joining: wantsJSON ? object.serialized() : secret, Array("\n".utf8))
        try Descriptor.standardOutput.write(line)
    }
}
