// From nothing to a login with a PIN:  pin-login https://login.example.org ada@example.org

import DeviceBinding

guard CommandLine.arguments.count == 3 else { fail("usage: pin-login SERVER IDENTIFIER") }
do {
    let account: Account = try Account("pin-login", server: CommandLine.arguments[1])
    if try account.deviceKey() == nil {
        try account.signIn(CommandLine.arguments[2], password: ask("Password: "))
        try account.enroll { try NewPIN(ask("New PIN: ")) }
    }
    let session: Session = try account.logIn { ask("PIN: ") }
    print("Signed in at \(session.assuranceLevel).")
} catch {
    fail("\(error)")
}
