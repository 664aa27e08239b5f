// Keeps balances for use without a network, on a device that has done `devicebind enroll` and `devicebind login`.
//
//     record-cache FOLDER sync FILE       with a network
//     record-cache FOLDER show ACCOUNT    with or without one

import OfflineVault

func synchronise(_ vault: Vault, from source: String) async throws {
    let records = download(source).mapValues { ["balance": $0] }
    if try await vault.status().state == .unenrolled {
        try await vault.enroll(with: Account()) { kind in
            ask(kind == .password ? "New password: " : "New app passcode: ")
        }
    } else {
        // This renews the lease, and says nothing of the data.
        try await vault.checkIn()
    }
    let open = try await vault.unlock(with: .password) { ask("Unlock: ") }
    try await open.put(records)
    for entry in try await open.entries() where records[entry.name] == nil { try await open.remove(entry.name) }
    // Last, so that an interrupted run does not make old data look fresh.
    try await open.markSynchronised()
    print("Balances cached: \(records.count).")
}

func show(_ account: String, in vault: Vault) async throws {
    let open = try await vault.unlock(with: .password) { ask("Unlock: ") }
    let balance = try await open.get("balance", in: account).withUnsafeBytes { String(decoding: $0, as: UTF8.self) }
    let age = try await vault.status().lastSynchronised.map { "as of Unix time \($0)" } ?? "of unknown age"
    print("\(account): \(balance), \(age)")
}

let words: [String] = Array(CommandLine.arguments.dropFirst())
guard words.count == 3, ["sync", "show"].contains(words[1]) else {
    fail("usage: record-cache FOLDER (sync FILE | show ACCOUNT)")
}
do {
    let vault = try Vault(folder: words[0])
    try await words[1] == "sync" ? synchronise(vault, from: words[2]) : show(words[2], in: vault)
} catch VaultError.stale {
    fail("The cache is too old to open. Reconnect and sync.")
} catch {
    fail("\(error)")
}
