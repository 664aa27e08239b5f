import CommandKit
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import SSHAgent
import SSHWire
import SecretMemory

/// keystorectl as git's `gpg.ssh.program`. Git calls it as it would call `ssh-keygen -Y`.
///
/// It signs with a key under `git/`, whose alias is the comment of the public key. All else is ssh-keygen's work.
package struct GitSigner {
    static let prefix: String = "git/"
    /// More than any public key has.
    private static let keyFileLimit: Int = 64 << 10

    private let publicKey: [Substring]
    private let namespace: String
    private let path: String

    static func publicHalf(of key: Key) throws(Failure) -> PublicHalf {
        guard !key.invalidated, let half = key.publicKey.flatMap(PublicHalf.init(der:)) else {
            throw Failure(
                cause: "the key '\(key.alias)' is invalidated, or has no public key",
                nextStep: "Delete it, and run 'keystorectl setup'.")
        }
        return half
    }

    /// `words` start with `-Y`.
    package static func run(_ words: [String], _ invocation: Invocation) throws {
        try forbidDumps()
        if let signer = GitSigner(words) { return try signer.sign(invocation) }
        execvp("ssh-keygen", (["ssh-keygen"] + words).map { strdup($0) } + [nil])
        throw Failure(cause: SystemError("run ssh-keygen").description, nextStep: "Install openssh-client.")
    }

    /// Nil unless the words ask for a signature by one of our keys. The key file may be someone's private key.
    private init?(_ words: [String]) {
        let words = words.filter { $0 != "-U" }
        guard words.count == 7, words.starts(with: ["-Y", "sign", "-n"]), words[4] == "-f",
            let file = try? SecretBytes(readingToEndOf: Descriptor(opening: words[5]), limit: Self.keyFileLimit),
            file.withoutMark.withBytes({ bytes in ["ssh-", "ecdsa-"].contains { bytes.starts(with: $0.utf8) } })
        else { return nil }
        publicKey = String(decoding: file.withoutMark.disclosed, as: UTF8.self).withoutSurroundingBlanks.split(
            separator: " ", maxSplits: 2)
        guard publicKey.count == 3, publicKey[2].hasPrefix(Self.prefix) else { return nil }
        namespace = words[3]
        path = words[6]
    }

    private func sign(_ invocation: Invocation) throws {
        let keystore = try Keystore.connect()
        let key = try keystore.key(String(publicKey[2]), for: .sign)
        let half = try Self.publicHalf(of: key)
        guard half.sshLine(comment: key.alias) == publicKey.joined(separator: " ") else {
            throw Failure(
                cause: "git's user.signingKey is not the key that '\(key.alias)' is now",
                nextStep: "Run 'keystorectl setup'.")
        }
        let document = try DocumentSignature(of: Descriptor.input(path: path), namespace: namespace, by: half)
        let output = try Output(path: "\(path).sig")
        let asking = keystore.expecting(id: key.id).asking(for: getppid(), scope: document.approvalScope)
        let signature = try KeyUse(of: key, in: keystore, invocation).perform { pin, _ in
            try document.sign(with: key.alias, in: asking, pin: pin)
        }
        try output.descriptor.write(signature)
        try output.finish()
    }
}
