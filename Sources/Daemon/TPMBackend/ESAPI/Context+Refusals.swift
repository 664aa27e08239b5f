internal import CTSS2

extension Context {
    /// Nil if the TPM says no to `body`, which must be safe to repeat.
    ///
    /// TPM_RC_FAILURE is what a failed TPM says to all but GetCapability and GetTestResult. It is also how libtpms
    /// refuses bytes that do not decrypt. So it counts as a no only if the TPM runs another command and says it again.
    func unlessRefused<Result>(
        by isRefusal: (TPMError) -> Bool = \.isRefusal, _ body: () throws -> Result
    ) throws -> Result? {
        do {
            return try body()
        } catch let error as TPMError where error.code == .failure {
            try run(.getRandom) {
                Esys_GetRandom(esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, 1, &$0)
            } read: { _ in
            }
        } catch let error as TPMError where isRefusal(error) {
            return nil
        }
        do {
            return try body()
        } catch let error as TPMError where error.code == .failure || isRefusal(error) {
            return nil
        }
    }
}
