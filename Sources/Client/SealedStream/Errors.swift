internal import KeystoreCryptography
import KeystorePOSIX

@_exported import enum KeystoreAppAPI.SealedStreamError

func translatingSystemError<Result>(_ body: () throws(SystemError) -> Result) throws(SealedStreamError) -> Result {
    do {
        return try body()
    } catch {
        throw error.isCancellation ? .cancelled : .inputOutput(action: error.action, code: error.code)
    }
}

func translatingCipherError<Result>(_ body: () throws(CryptographyError) -> Result) throws(SealedStreamError) -> Result
{
    do {
        return try body()
    } catch {
        throw error == .notAuthentic ? .damaged : .cryptography(error.description)
    }
}
