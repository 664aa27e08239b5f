// Signs each line of its input in the way that the line names, over one client, and answers in hexadecimal.
// With an argument, it names a file of each of its own modules instead.

import Attestation
import CSQLite
import CommandKit
import Cryptography
import Database
import Glibc
import JSON
import KeystoreClient
import POSIX

func answer(_ text: String) {
    print(text)
    fflush(nil)
}

func hex(_ bytes: [UInt8]) -> String {
    bytes.map { ($0 < 16 ? "0" : "") + String($0, radix: 16) }.joined()
}

func connect() throws -> Keystore {
    let keystore = try Keystore.connect()
    _ = try keystore.createKeyIfAbsent("login", .p256)
    return keystore
}

func signBlocking(_ message: [UInt8], with keystore: Keystore) throws -> String {
    hex(try keystore.sign(message, with: "login"))
}

/// At the top level Swift would choose the blocking form.
func signAwaiting(_ message: [UInt8], with keystore: Keystore) async throws -> String {
    hex(try await keystore.sign(message, with: "login"))
}

/// Swift hides `fork`, which C hosts of a library call all the same.
func inChild(_ body: () throws -> String) {
    let fork = unsafeBitCast(dlsym(nil, "fork"), to: (@convention(c) () -> pid_t).self)
    let child = fork()
    if child == 0 {
        do { answer(try body()) } catch { answer("\(error)") }
        _exit(0)
    }
    var status: Int32 = 0
    if waitpid(child, &status, 0) != child || status != 0 { answer("the child ended with status \(status)") }
}

if CommandLine.arguments.count > 1 {
    print(Attestation.file, CSQLite.file, CommandKit.file, Cryptography.file, Database.file, JSON.file, POSIX.file)
    exit(0)
}

let keystore = try connect()
while let line = readLine() {
    let message = Array(line.utf8)
    switch line {
    case "async": answer(try await signAwaiting(message, with: keystore))
    case "fork": inChild { try signBlocking(message, with: keystore) }
    default: answer(try signBlocking(message, with: keystore))
    }
}
