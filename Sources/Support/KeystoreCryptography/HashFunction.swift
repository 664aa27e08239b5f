internal import CKeystoreOpenSSL
import KeystorePOSIX

package enum HashFunction: String, CaseIterable, Sendable {
    case sha256, sha384, sha512
    /// Its collisions are known, so nothing is signed with it.
    case sha1

    /// Fetching an algorithm takes locks and a search, so each is fetched once.
    private static let fetched: [HashFunction: Handle] = allCases.reduce(into: [:]) {
        $0[$1] = try? Handle(EVP_MD_fetch(nil, $1.rawValue, nil), free: EVP_MD_free)
    }

    /// The length of a digest, in bytes.
    package var size: Int {
        switch self {
        case .sha1: 20
        case .sha256: 32
        case .sha384: 48
        case .sha512: 64
        }
    }

    package func hash(_ message: some ByteSource) throws(CryptographyError) -> [UInt8] {
        var digester = try Digester(self)
        try digester.update(message)
        return try digester.finish()
    }

    func algorithm() throws(CryptographyError) -> OpaquePointer {
        guard let handle = Self.fetched[self] else { throw .library("\(self) is not available") }
        return handle.pointer
    }
}

/// Hashes a message that arrives in parts.
package struct Digester: ~Copyable {
    private let context: Handle
    private let size: Int

    package init(_ function: HashFunction) throws(CryptographyError) {
        let algorithm = try function.algorithm()
        let context = try Handle(EVP_MD_CTX_new(), free: EVP_MD_CTX_free)
        try check(context.use { EVP_DigestInit_ex($0, algorithm, nil) })
        self.context = context
        self.size = function.size
    }

    package mutating func update(_ part: some ByteSource) throws(CryptographyError) {
        try check(context.use { context in part.withBytes { EVP_DigestUpdate(context, $0.start, $0.count) } })
    }

    package consuming func finish() throws(CryptographyError) -> [UInt8] {
        var digest = [UInt8](repeating: 0, count: size)
        try check(context.use { EVP_DigestFinal_ex($0, &digest, nil) })
        return digest
    }
}
