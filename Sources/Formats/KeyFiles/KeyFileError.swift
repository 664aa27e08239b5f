/// Why a file gives no private key, beyond what `KeyDecodingError` says of the key inside.
package enum KeyFileError: Error, Equatable {
    case noUsableKey(KeyFileContent)
    case severalKeys
    /// A FIDO key's file only refers to a key in the token.
    case securityKey
    /// The numbers of the key do not belong together.
    case unsound
    case missingBotan
}
