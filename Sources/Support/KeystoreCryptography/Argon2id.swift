internal import CKeystoreArgon2
import KeystorePOSIX
import SecretMemory

/// Argon2id (RFC 9106), with its costs.
package struct Argon2id: Sendable, Equatable {
    /// The RFC's second recommendation, for machines that cannot spare 2 GiB.
    package static let standard: Argon2id = Argon2id(memoryKiB: 64 * 1024, passes: 3, lanes: 4)

    package let memoryKiB: UInt32
    package let passes: UInt32
    package let lanes: UInt32

    package init(memoryKiB: UInt32, passes: UInt32, lanes: UInt32) {
        self.memoryKiB = memoryKiB
        self.passes = passes
        self.lanes = lanes
    }

    /// 32 bytes. The library wipes its working memory.
    ///
    /// The lanes take turns on the caller's thread, which gives the same result. If libargon2 can start only some of its
    /// own threads, it returns while those still run, and they crash the process.
    package func derive(from password: SecretBytes, salt: [UInt8]) throws(CryptographyError) -> SecretBytes {
        guard let passwordCount = UInt32(exactly: password.count),
            let saltCount = UInt32(exactly: salt.count)
        else { throw .library("a length is out of range") }
        var context = argon2_context()
        context.m_cost = memoryKiB
        context.t_cost = passes
        context.lanes = lanes
        context.threads = 1
        context.version = ARGON2_VERSION_13.rawValue
        return try SecretBytes(count: 32) { output throws(CryptographyError) in
            let code = password.withBytes { password in
                salt.withBytes { salt in
                    // Without a flag that asks for it, the library writes to neither.
                    context.pwd = UnsafeMutablePointer(mutating: password.start)
                    context.pwdlen = passwordCount
                    context.salt = UnsafeMutablePointer(mutating: salt.start)
                    context.saltlen = saltCount
                    context.out = output.start
                    context.outlen = UInt32(output.count)
                    return argon2id_ctx(&context)
                }
            }
            guard code == ARGON2_OK.rawValue else {
                throw .library("Argon2: \(String(cString: argon2_error_message(code)))")
            }
        }
    }
}
