import Glibc
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// OpenSSH's bcrypt_pbkdf, from Botan. That large library is loaded only here, so no other command waits for it.
enum BcryptKDF {
    /// Botan's soname changes with minor releases, while its C interface stays. Botan 2 ends at 2.19.
    private static let libraries: [String] =
        (0...63).reversed().map { "libbotan-3.so.\($0)" } + (11...19).reversed().map { "libbotan-2.so.\($0)" }

    /// `botan_pwdhash` of Botan's stable C interface: a name, three costs, the output, the passphrase and the salt.
    private typealias Function =
        @convention(c) (
            UnsafePointer<CChar>, Int, Int, Int, UnsafeMutableRawPointer?, Int, UnsafeRawPointer?, Int,
            UnsafeRawPointer?, Int
        ) -> Int32

    static func derive(count: Int, from passphrase: SecretBytes, salt: [UInt8], rounds: Int) throws -> SecretBytes {
        // Botan takes a length of 0 to mean a C string.
        guard !passphrase.isEmpty else { throw KeyDecodingError.wrongPassphrase }
        let handles = libraries.lazy.compactMap { dlopen($0, RTLD_NOW | RTLD_LOCAL) }
        guard let symbol = handles.compactMap({ dlsym($0, "botan_pwdhash") }).first else {
            throw KeyFileError.missingBotan
        }
        let function = unsafeBitCast(symbol, to: Function.self)
        return try SecretBytes(count: count) { output in
            let result = passphrase.withBytes { text in
                function(
                    "Bcrypt-PBKDF", rounds, 0, 0, output.baseAddress, count, text.baseAddress, text.count, salt,
                    salt.count)
            }
            guard result == 0 else { throw CryptographyError.library("Botan's bcrypt returned \(result)") }
        }
    }
}
