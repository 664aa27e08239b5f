internal import CKernelKeyring
import CommandKit
import KeystoreCommands
import KeystorePOSIX
import KeystoreText
import OfflineVault

struct GitCredentialCommand: Subcommand {
    /// Git hands a credential back as soon as the server has accepted it.
    private static let receiptSeconds: UInt32 = 60

    private static let action: Argument = Argument("ACTION", summary: "What git asks for: get, store or erase")

    let declaration: Command = Command(
        "git-credential", summary: "Serve git as a credential helper",
        discussion: [
            "A credential is a record named git/SCHEME://USER@HOST:PORT, with the fields username and password. It is given to that scheme, host and port alone. If its field scope is 'domain', the host may be any in the same registrable domain.",
            "When the vault is stale or absent, git gets nothing and goes on to its next source. So it does under credential.interactive=false, unless the secret comes from a file.",
        ],
        arguments: [action], options: Option.unlocking,
        examples: [Example("Set git up", "git config --global credential.helper '!devicevault git-credential'")])

    func run(_ context: Context) throws {
        let action = try context.invocation.required(Self.action)
        // Git may add actions, and asks helpers to ignore those that they do not know (gitcredentials(7)).
        guard ["get", "store", "erase"].contains(action) else { return }
        let request = try CredentialRequest(reading: context.input())
        guard action != "store" || request.isWorthStoring else { return }
        let vault = try context.vault()
        let factor = try context.chosenFactor() ?? .password
        let isAsked = factor.file.map(context.invocation.has) != true
        if action == "store", isAsked,
            try vault.receipts(neededFor: request).allSatisfy({ kernel_keyring_find(Self.name(of: $0)) != -1 })
        {
            return
        }
        if try isAsked || opensKeystorePrompt(factor, context), GitSettings.forbidsQuestions(about: request.destination)
        {
            throw Failure(
                "NoSecret", cause: "the vault stays locked, since git's credential.interactive forbids a question",
                nextStep: "Run git without that setting.", status: .refused)
        }
        let purpose = "Unlock the vault, so that git can \(action) a credential for \(request.destination)."
        let credentials = try context.approving(if: factor == .fingerprint) {
            try vault.unlockCredentials(with: factor) { try context.secret(of: factor, for: vault, purpose: purpose) }
        }
        if factor == .password { context.offerFingerprint(for: vault, password: nil) }
        switch action {
        case "store": try credentials.store(request)
        case "erase": try credentials.erase(request)
        default:
            guard let (lines, receipts) = try credentials.answer(request) else { return }
            // Where the kernel keeps none, as in some containers, `store` unlocks too.
            for receipt in receipts where isAsked {
                kernel_keyring_remember(Self.name(of: receipt), Self.receiptSeconds)
            }
            try Descriptor.standardOutput.write(lines)
        }
    }

    /// A locked keystore asks for the user's passcode.
    private func opensKeystorePrompt(_ factor: Factor, _ context: Context) throws -> Bool {
        try factor != .recoveryKey && !context.invocation.has(.passcodeFile) && Keystore.connect().userState().locked
    }

    private static func name(of receipt: [UInt8]) -> String { "devicevault:\(receipt.hex)" }
}
