import Glibc
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// OpenSSH's bcrypt_pbkdf, from Botan. That large library is loaded only here, so no other command waits for it.
enum BcryptKDF {
    private static let library: String = "libbotan-2.so.19"

    /// `botan_pwdhash` of Botan's stable C interface: a name, three costs, the output, the passphrase and the salt.
    private typealias Function =
        @convention(c) (
            UnsafePointer<CChar>, Int, Int, Int, UnsafeMutableRawPointer?, Int, UnsafeRawPointer?, Int,
            UnsafeRawPointer?, Int
        ) -> Int32

    static func derive(count: Int, from passphrase: SecretBytes, salt: SecretBytes, rounds: Int) throws -> SecretBytes {
        // Botan takes a length of 0 to mean a C string.
        guard !passphrase.isEmpty else { throw KeyDecodingError.wrongPassphrase }
        guard let handle: UnsafeMutableRawPointer = dlopen(library, RTLD_NOW | RTLD_LOCAL),
            let symbol: UnsafeMutableRawPointer = dlsym(handle, "botan_pwdhash")
        else { throw KeyFileError.missingLibrary(library) }
        let function: Function = unsafeBitCast(symbol, to: Function.self)
        return try SecretBytes(count: count) { output in
            let result: Int32 = passphrase.withBytes { text in
                salt.withBytes { salt in
                    function(
                        "Bcrypt-PBKDF", rounds, 0, 0, output.baseAddress, count, text.baseAddress, text.count,
                        salt.baseAddress, salt.count)
                }
            }
            guard result == 0 else { throw CryptographyError.library("Botan's bcrypt returned \(result)") }
        }
    }
}
