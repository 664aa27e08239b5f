// Uses every product at once, from the main actor, with no daemon.

import Database
import Foundation
import JSON
import KeystoreFoundation
import KeystoreTesting
import OfflineVault

@MainActor func askForPassword() -> SecretBytes { SecretBytes(copying: Data("open sesame".utf8)) }

@MainActor func run() async throws {
    let test = try await TestKeystore()
    let vault = try Vault(folder: URL(filePath: test.folder), keystore: test.keystore)
    try await vault.createLocal(
        insecureAllowSoftware: true, password: { await askForPassword() }, keepRecoveryKey: { _ in })
    let open = try await vault.unlock(with: .password) { await askForPassword() }
    try await open.put(SecretBytes(copying: [1]), as: JSON.file, in: Database.file)
    print(String(decoding: try await JSONEncoder().encode(open.fields(in: Database.file)), as: UTF8.self))
    try await test.lock()
    do {
        _ = try await open.entries()
    } catch {
        print(error.localizedDescription)
    }
    test.stop()
}

try await run()
