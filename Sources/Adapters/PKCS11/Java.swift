import CPKCS11
import Glibc

/// What the token does only for Java's key store.
enum Java {
    static var isHost: Bool { dlsym(nil, "JNI_CreateJavaVM") != nil }

    /// Whether this is the search by which the key store finds its entries. Java's provider has no Ed25519. It lists
    /// such a key all the same, and its TLS code gives up on the whole token when it cannot open that one.
    static func isListingKeys(by template: Template) -> Bool {
        template.items.map(\.type) == [CKA_TOKEN, CKA_CLASS] && (try? template.number(CKA_CLASS)) == CKO_PRIVATE_KEY
            && isHost
    }
}
