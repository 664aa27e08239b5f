// Says in Foundation's way why there is no daemon at a path.

import FoundationEssentials
import KeystoreFoundation

do {
    _ = try Keystore.connect(socket: URL(filePath: CommandLine.arguments[1]))
} catch {
    print((error as any LocalizedError).errorDescription ?? "")
}
