// From nothing to a login with a PIN:  pin-login https://login.example.org ada@example.org

import DeviceBinding

func logIn(at server: String, as identifier: String) async throws -> Session {
    let account = try await Account("pin-login", server: server)
    if try await account.deviceKey() == nil {
        try await account.signIn(identifier, password: ask("Password: "))
        try await account.enroll { try NewPIN(ask("New PIN: ")) }
    }
    return try await account.logIn { ask("PIN: ") }
}

guard CommandLine.arguments.count == 3 else { fail("usage: pin-login SERVER IDENTIFIER") }
do {
    let session = try await logIn(at: CommandLine.arguments[1], as: CommandLine.arguments[2])
    print("Signed in at \(session.assuranceLevel).")
} catch {
    fail("\(error)")
}
