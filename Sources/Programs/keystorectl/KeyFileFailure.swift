import CommandKit
import KeyFiles
import KeystoreCryptography
import KeystoreX509

extension Failure {
    static func wrongInput(_ cause: String, _ nextStep: String) -> Failure {
        Failure("WrongInput", cause: cause, nextStep: nextStep)
    }

    fileprivate static func damagedKey(_ cause: String) -> Failure {
        Failure("DamagedInput", cause: cause, nextStep: "Use another copy of the file.")
    }
}

extension KeyFileError {
    func failure(in file: String) -> Failure {
        switch self {
        case .noUsableKey(let content): .wrongInput("\(file) \(content.words.cause)", content.words.nextStep)
        case .severalKeys: .wrongInput("\(file) holds several private keys", "Put each in a file of its own.")
        case .securityKey:
            .wrongInput(
                "\(file) refers to a key in a FIDO security key, which never gives it out",
                "Make a new key with 'keystorectl create'.")
        case .unsound: .damagedKey("the key in \(file) is damaged: its numbers do not belong together")
        case .missingBotan:
            Failure(
                cause: "\(file) is an encrypted OpenSSH key, and opening it takes Botan, which cannot be loaded",
                nextStep: "Install Botan 2 or 3. Its package is libbotan-2-19 on Debian 12, and libbotan-3-7 on 13.")
        }
    }
}

extension KeyFileContent {
    /// The cause follows the file's name.
    fileprivate var words: (cause: String, nextStep: String) {
        let create = "Make a new key with 'keystorectl create'."
        let convert = "Convert it to PKCS#8 with the program that made it."
        return switch self {
        case .publicKey: ("holds a public key", "Give the private key's file; for SSH, the one without .pub.")
        case .certificate, .pkcs7:
            (
                "holds \(self == .pkcs7 ? "a PKCS#7 bundle" : "a certificate"), and no private key",
                "Import the key's file, then give this one to 'keystorectl certificate set'."
            )
        case .request: ("holds a certificate request, and no private key", "Give the private key's file.")
        case .unknown: ("holds no private key in a known format", "Give a PEM, DER or OpenSSH file.")
        case .pkcs12:
            (
                "is a PKCS#12 bundle",
                "Unpack it through a pipe: openssl pkcs12 -in FILE -noenc | keystorectl import ALIAS -"
            )
        case .javaKeystore:
            ("is a Java keystore", "Convert it: keytool -importkeystore -srckeystore FILE -destkeystore NEW.p12")
        case .nssDatabase: ("is an NSS database", "Export the key: pk12util -d FOLDER -n NICKNAME -o NEW.p12")
        case .putty, .sshCom:
            (
                "is in \(self == .putty ? "PuTTY" : "ssh.com")'s format",
                "Convert it: puttygen FILE -O private-openssh -o NEW"
            )
        case .ssh1: ("is a key for SSH-1", create)
        case .openPGP: ("holds an OpenPGP or GnuPG key, which is not supported", create)
        case .age: ("holds an age identity, which is not supported", create)
        case .ageEncrypted:
            ("is encrypted with age", "Open it through a pipe: age -d FILE | keystorectl import ALIAS -")
        case .jwk: ("holds a JSON Web Key", convert)
        case .microsoft:
            ("is in Microsoft's PVK or blob format", "Convert it with 'openssl rsa -inform PVK', or '-inform MSBLOB'.")
        case .tpm: ("holds a key that is wrapped by a TPM, which never gives it out", create)
        case .labelled(let label): ("holds a private key in the format '\(label)', which is not supported", convert)
        }
    }
}

extension KeyDecodingError {
    func failure(in file: String) -> Failure {
        switch self {
        case .malformed: .damagedKey("the key in \(file) is damaged or cut short")
        case .wrongPassphrase:
            Failure(
                "WrongPassphrase", cause: "the passphrase does not open \(file)",
                nextStep: "Try again. If it is the right one, the file is damaged.", status: .refused)
        case .unsupportedEncryption:
            .wrongInput(
                "\(file) is encrypted with a cipher or key derivation that this OpenSSL lacks",
                "With the program that made it, encrypt it anew with AES-256-CBC.")
        case .tooCostly(let asked, let limit):
            .wrongInput(
                "opening \(file) would take \(asked), and the limit is \(limit)",
                "If you chose that, encrypt it anew at a lower cost. If not, the file is damaged.")
        case .scryptFailed(let mebibytes):
            Failure(
                cause: "scrypt failed for \(file), which needs \(mebibytes) MiB of memory",
                nextStep: "Free that much, or encrypt the file anew at a lower cost.")
        case .unsupportedKey(let kind):
            .wrongInput(
                "the key in \(file) is \(kind), which is not supported",
                "Use one of: " + PublicHalf.Kind.allCases.map(\.rawValue).joined(separator: ", ") + ".")
        }
    }
}

extension CertificateFile.Fault {
    func failure(in file: String, for alias: String) -> Failure {
        let advice = "Give what the CA issued, as PEM, DER, PKCS#7 or OpenSSH's NAME-cert.pub."
        return switch self {
        case .noCertificate: .wrongInput("\(file) holds no certificate", advice)
        case .onlyRequest: .wrongInput("\(file) holds a request, not a certificate", advice)
        case .damaged(let item):
            Failure(
                "DamagedInput", cause: "item \(item) in \(file) is damaged, or is not a certificate",
                nextStep: "Get the file from the CA again.")
        case .noneForKey:
            .wrongInput(
                "no certificate in \(file) is for the key '\(alias)'",
                "Check the alias, or ask for one with 'keystorectl csr'.")
        case .severalForKey(let count):
            .wrongInput("\(file) holds \(count) certificates for the key '\(alias)'", "Keep the one that you mean.")
        case .tooLong(let limit):
            .wrongInput(
                "the chain in \(file) has more than the \(limit) certificates that a key keeps",
                "Take out the roots, or a second path.")
        case .notInChain(let title, let last, let issuer):
            .wrongInput(
                "'\(title)' in \(file) is not in the chain, which breaks off at '\(last)'",
                "Take it out, or add the certificate of '\(issuer)'.")
        }
    }
}
