import CommandKit
import KeystorePOSIX
import OfflineVault

struct GitCredentialCommand: Subcommand {
    private static let action: Argument = Argument("ACTION", summary: "What git asks for: get, store or erase")

    let declaration: Command = Command(
        "git-credential", summary: "Serve git as a credential helper",
        discussion: [
            "A credential is a record named git/SCHEME://USER@HOST:PORT, with the fields username and password. It is given to that scheme, host and port alone. If its field scope is 'domain', the host may be any in the same registrable domain.",
            "When the vault is stale or absent, git gets nothing and goes on to its next source.",
        ],
        arguments: [action], options: Option.unlocking,
        examples: [Example("Set git up", "git config --global credential.helper '!devicevault git-credential'")])

    func run(_ context: Context) throws {
        let action = try context.invocation.required(Self.action)
        // Git may add actions, and asks helpers to ignore those that they do not know (gitcredentials(7)).
        guard ["get", "store", "erase"].contains(action) else { return }
        guard let request = try CredentialRequest(reading: context.input()),
            action != "store" || request.hasCredential
        else { return }
        let vault = try context.vault()
        let factor = try context.chosenFactor() ?? .password
        let purpose = "Unlock the vault, so that git can \(action) a credential for \(request.destination)."
        let credentials = try context.approving(if: factor == .fingerprint) {
            try vault.unlockCredentials(with: factor) { try context.secret(of: factor, for: vault, purpose: purpose) }
        }
        switch action {
        case "store": try credentials.store(request)
        case "erase": try credentials.erase(request)
        default: try credentials.answer(request).map { try Descriptor.standardOutput.write($0) }
        }
    }
}
