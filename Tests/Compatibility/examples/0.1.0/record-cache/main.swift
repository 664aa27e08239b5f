// Keeps balances for use without a network, on a device that has done `devicebind enroll` and `devicebind login`.
//
//     record-cache FOLDER sync FILE       with a network
//     record-cache FOLDER show ACCOUNT    with or without one

import OfflineVault

func synchronise(_ vault: Vault, from source: String) throws {
    let records: [String: [String: SecretBytes]] = download(source).mapValues { ["balance": $0] }
    if try vault.status().state == .unenrolled {
        try vault.enroll(with: Account()) { kind in ask(kind == .password ? "New password: " : "New app passcode: ") }
    } else {
        // This renews the lease, and says nothing of the data.
        try vault.checkIn()
    }
    let open: UnlockedVault = try vault.unlock(with: .password) { ask("Unlock: ") }
    try open.put(records)
    for entry: Entry in try open.entries() where records[entry.name] == nil { try open.remove(entry.name) }
    // Last, so that an interrupted run does not make old data look fresh.
    try open.markSynchronised()
    print("Balances cached: \(records.count).")
}

func show(_ account: String, in vault: Vault) throws {
    let open: UnlockedVault = try vault.unlock(with: .password) { ask("Unlock: ") }
    let balance: String = try open.get("balance", in: account).withUnsafeBytes { String(decoding: $0, as: UTF8.self) }
    let age: String = try vault.status().lastSynchronised.map { "as of Unix time \($0)" } ?? "of unknown age"
    print("\(account): \(balance), \(age)")
}

let words: [String] = Array(CommandLine.arguments.dropFirst())
guard words.count == 3, ["sync", "show"].contains(words[1]) else {
    fail("usage: record-cache FOLDER (sync FILE | show ACCOUNT)")
}
do {
    let vault: Vault = try Vault(folder: words[0])
    try words[1] == "sync" ? synchronise(vault, from: words[2]) : show(words[2], in: vault)
} catch VaultError.stale {
    fail("The cache is too old to open. Reconnect and sync.")
} catch {
    fail("\(error)")
}
